from dataclasses import dataclass

import numpy as np
import pytest
import torch

from clutterlib.detectors.network import MOST_WAVEFORMS, Transform
from clutterlib.sensors.sonar.records import Records
from clutterlib.sensors.tile import RadarTile, SonarTile, Tile, WindowSpec
from tests.helpers import noise

CPU = torch.device("cpu")


class Recorded:
    """Features with the documented plug-in call, which keep what they were built for."""

    def __init__(self):
        self.calls = []

    def build(self, *, pulses, prf, carrier):
        self.calls.append((pulses, prf, carrier))
        return torch.nn.Identity()


def examples(transform, tile):
    return torch.cat(list(transform.batches(tile))).numpy()


def test_a_plug_in_gets_a_sonars_band_as_its_prf_and_carrier():
    records = Records(40_000, 1000, (6_000, 20_000))  # bins of 40 Hz, from 150 to 499
    baseband = noise(0, 3, 2, 350).astype(np.complex64)
    features = Recorded()
    transform = Transform(features, WindowSpec(0.025, 0.025), CPU)
    found = examples(transform, SonarTile.of_records(records, baseband))
    assert features.calls == [pytest.approx((350, 14_000, 6_000))]
    np.testing.assert_array_equal(found.reshape(baseband.shape), baseband)


def test_feature_maps_are_built_once_for_each_recent_waveform():
    features = Recorded()
    transform = Transform(features, WindowSpec(), CPU)
    iq = noise(0, 1, 1, 512).astype(np.complex64)
    for carrier in (1, 2, 1, *range(3, MOST_WAVEFORMS + 2), 2, 1):
        examples(transform, RadarTile(iq, slice(None), 1000, carrier))
    assert [carrier for _, _, carrier in features.calls] == [*range(1, MOST_WAVEFORMS + 2), 1]


def test_a_third_sensor_needs_only_a_tile_of_its_own():
    @dataclass(frozen=True)
    class SweepTile(Tile):
        sample_rate = waveform = 0.5  # sweeps a second

        def feature_map(self, features, window):
            return features(start_dim=1)

    iq = noise(0, 1, 4, 6).astype(np.complex64)
    found = examples(Transform(torch.nn.Flatten, WindowSpec(6, 6), CPU), SweepTile(iq, slice(1, 3)))
    np.testing.assert_array_equal(found, iq[0, 1:3].reshape(4, 3))


def test_two_seconds_are_the_13_windows_of_a_long_head_at_every_pulse_rate():
    assert {WindowSpec().at(prf).within(2) for prf in np.arange(200, 3000, 0.25)} == {13}
