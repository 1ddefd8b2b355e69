"""The screens and the statistics by pieces give what the slow, obvious versions give."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy import ndimage, signal

from clutterlib.sensors import pointing
from clutterlib.sensors.radar import window_statistics
from clutterlib.sensors.radar.corrections import held_values, repair
from clutterlib.sensors.radar.corrections.medians import FEWEST_NETWORK_COLUMNS, median_of_rows
from clutterlib.sensors.radar.doppler import _best_path
from clutterlib.sensors.radar.sensor import StaringRadar
from clutterlib.sensors.tile import Windows, WindowSpec
from tests.helpers import corrected, noise, recording_of


def parts_of(iq):
    return torch.tensor(np.stack([iq.real, iq.imag]))


@pytest.mark.parametrize("pulses", [7, 33, 48, 1001])
@pytest.mark.parametrize("seed", range(4))
def test_impulses_are_those_that_running_medians_find(seed, pulses):
    rng = np.random.default_rng(seed)
    iq = signal.lfilter([1], [1, -0.3 * seed], noise(seed, 20, pulses)) * rng.lognormal(sigma=1.2, size=(20, pulses))
    missing = rng.random(iq.shape) < 0.1 * (seed % 2)
    iq[missing] = 0
    count = rng.uniform(0, 0.5, pulses)
    power = np.abs(iq) ** 2
    padded = np.pad(np.where(missing, np.inf, power), ((0, 0), (16, 16)), "symmetric")
    typical = np.median(Windows(33, 1, 1).cut(padded), axis=-1)
    real, imaginary = (ndimage.median_filter(part, (1, 9), mode="nearest") for part in (iq.real, iq.imag))
    expected = (power > 20 * (typical + count**2)) & (np.abs(iq - real - 1j * imaginary) ** 2 > power / 2)
    found = repair.find_impulses(parts_of(iq), torch.tensor(missing), torch.tensor(count))
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("prf", [700, 1000, 1600])
@pytest.mark.parametrize(("held", "units"), [([0, 1], 1), ([0], 4), ([1], 4)])
def test_a_held_value_is_found_wherever_it_starts_and_not_if_it_is_a_pulse_shorter(prf, held, units):
    length = units * round(0.064 * prf)
    starts = [*range(0, 300, 7), 1000 - length]
    for shorter in (0, 1):
        raw = np.random.default_rng(0).normal(size=(2, len(starts), 1000))
        expected = np.zeros(raw.shape[1:], bool)
        for row, start in enumerate(starts):
            raw[held, row, start : start + length - shorter] = 3
            expected[row, start : start + length] = not shorter
        np.testing.assert_array_equal(held_values.find_stuck(torch.tensor(raw), prf), expected)


@pytest.mark.parametrize(("length", "hop"), [(512, 128), (819, 205), (171, 43), (100, 100), (50, 130), (130, 50)])
def test_statistics_by_pieces_are_those_of_whole_windows(length, hop):
    rng = np.random.default_rng(length)
    windows = Windows(length, hop, 1000)
    raw = rng.normal(0, 2, (2, 3, windows.pulses_of(0, 9).stop + 17)).round().clip(-4, 3)
    raw[:, 2] += 1e4  # land
    lost = rng.random(raw.shape[1:]) < 0.1
    cut = windows.cut(raw)
    samples = torch.tensor(raw, dtype=torch.float32)

    steady, moving = window_statistics.steady_and_moving_power(samples, windows)
    np.testing.assert_allclose(steady, np.sum(cut.mean(axis=-1) ** 2, axis=0), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(moving, cut.var(axis=-1).sum(axis=0), rtol=1e-3)
    top, bottom, share = window_statistics.extremes(samples, torch.tensor(lost), windows)
    np.testing.assert_array_equal([top, bottom], [cut.max(axis=-1), cut.min(axis=-1)])
    at_either = (cut == top[..., None]) | (cut == bottom[..., None])
    np.testing.assert_allclose(share, np.mean(at_either & ~windows.cut(lost), axis=-1))
    np.testing.assert_allclose(window_statistics.share_set(torch.tensor(lost), windows), windows.cut(lost).mean(-1))


def test_the_sorting_network_gives_the_median_of_any_number_of_cells():
    for cells in range(1, 48):
        values = np.random.default_rng(cells).normal(size=(cells, FEWEST_NETWORK_COLUMNS))
        np.testing.assert_array_equal(median_of_rows(values), np.median(values, axis=0))


@pytest.mark.parametrize("seed", range(5))
def test_the_doppler_path_is_the_best_of_all_paths(seed):
    merit, costs = np.random.default_rng(seed).normal(size=(4, 6)), np.array([0.3, 0, 0.3])

    def worth(path):
        steps = (np.diff(path) + 1) % 6
        return merit[range(4), path].sum() - costs[steps].sum() if steps.max() < 3 else -np.inf

    assert tuple(_best_path(merit, costs)) == max(product(range(6), repeat=4), key=worth)


@pytest.mark.parametrize("glitch_pulses", [1, 8, 9, 16, 17, 40])
@pytest.mark.parametrize("start", [0, 700])
def test_an_antenna_turns_only_where_its_azimuth_outlasts_the_median(start, glitch_pulses):
    azimuth = np.full(2048, 120.0)
    azimuth[start : start + glitch_pulses] = 125
    recording = replace(recording_of(noise(0, 1, 2048)), read_azimuth=azimuth.__getitem__, beamwidth_deg=0.9)
    windows = Windows(512, 128, 1000)
    expected = np.ptp(windows.cut(ndimage.median_filter(azimuth, 33)), axis=-1) > 0.9
    np.testing.assert_array_equal(pointing.turning(recording, windows, slice(0, 2048)), expected)


@pytest.mark.parametrize(("scale", "dc"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_samples_that_float32_would_spoil_are_corrected_as_well(scale, dc):
    iq = noise(1, 5, 4000) + 3 + np.cos(2 * np.pi * 0.05 * np.arange(4000))
    iq[:, 1000] += 100
    np.testing.assert_allclose(corrected(scale * iq + dc)[1].iq / scale, corrected(iq)[1].iq, atol=1e-3)


@pytest.mark.parametrize("prf", [200, 1600, 20_000, 100_000])
@pytest.mark.parametrize("cells", [1, 14, 2224, 100_000])
def test_a_slab_is_long_and_of_bounded_size(cells, prf):
    windows = WindowSpec().at(prf)
    slab_cells, count = StaringRadar().slab_shape(cells, windows)
    assert count >= 256 or prf > 20_000
    assert slab_cells * windows.pulses_of(0, count).stop < 1.1 * 2**24
