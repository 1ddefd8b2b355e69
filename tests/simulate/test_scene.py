import csv

import numpy as np
import pytest
from scipy import signal, stats
from scipy.io import netcdf_file

import clutterlib
from clutterlib import UsageError
from clutterlib.simulate.radar.clutter import bragg_velocity, draw_sea, low_passed, sea_echo, wave_field
from clutterlib.simulate.radar.processes import Radar, fading, speckle, wander, white
from clutterlib.simulate.radar.scene import Scene, simulate_scene, write_scene
from tests.helpers import scene_iq

SMALL = Radar(pulses=2000, cells=6)


def spectral_width(iq):
    hz, density = signal.welch(iq, 1000, nperseg=1024, return_onesided=False, detrend=False)
    density = density.mean(axis=0)
    return np.sqrt(np.cov(hz, aweights=density, ddof=0))


def test_speckle_is_rayleigh_with_the_width_asked_for():
    iq = speckle(np.random.default_rng(0), Radar(), 4, width_mps=0.5)
    assert stats.kstest(np.abs(iq[0, ::50]), stats.rayleigh(scale=np.sqrt(0.5)).cdf).pvalue > 0.01
    assert spectral_width(iq) == pytest.approx(2 * 0.5 / 0.03193, rel=0.02)


def test_doppler_is_twice_the_velocity_over_the_wavelength():
    radar = Radar(pulses=1000, carrier=3e9)
    phasor = radar.echo_phasor(np.full_like(radar.slow_time_s, 5.0))
    assert np.abs(np.fft.fft(phasor)).argmax() == 100


@pytest.mark.parametrize("prf", [30.0, 1000.0, 1637.5, 20_000.0])
def test_the_phase_is_the_sum_of_the_interpolated_doppler(prf):
    radar = Radar(pulses=5000, prf=prf, carrier=3e9)
    velocity = np.random.default_rng(0).normal(3, 2, len(radar.slow_time_s))
    at_pulses = np.interp(np.arange(5000) / prf, radar.slow_time_s, velocity)
    np.testing.assert_allclose(radar.at_pulses(velocity), at_pulses, atol=1e-5)
    travelled_m = np.cumsum(at_pulses) / prf
    expected = np.exp(4j * np.pi * travelled_m * 3e9 / 299_792_458)
    np.testing.assert_allclose(radar.echo_phasor(velocity), expected, atol=1e-4)


def test_bragg_waves_at_x_band_move_at_the_least_speed_of_water_waves():
    assert bragg_velocity(9.39e9) == pytest.approx(0.232, abs=0.002)


def test_fading_keeps_the_mean_power():
    sway = wander(np.random.default_rng(1), Radar(), 200, 0.5)
    assert np.mean(fading(4 * sway, 4) ** 2) == pytest.approx(1, rel=0.03)


def test_a_rough_sea_is_broader_and_spikier_than_a_calm_one():
    def measure(roughness, seed):
        rng, radar = np.random.default_rng(seed), Radar(pulses=30_000, cells=3)
        sea = draw_sea(rng, roughness, radar.carrier)
        echo = sea_echo(rng, sea, radar, wave_field(rng, sea, radar))
        return spectral_width(echo), np.mean(np.abs(echo) ** 4) / np.mean(np.abs(echo) ** 2) ** 2

    calm, rough = (np.median([measure(roughness, seed) for seed in range(7)], axis=0) for roughness in (0, 1))
    assert rough[0] > 2 * calm[0]
    assert rough[1] > calm[1] > 2.2  # Gaussian clutter has 2


def test_power_falls_with_range_and_land_and_rain_stand_over_it():
    counts, _ = simulate_scene(Scene(0, Radar(20_000, 40, first_range_m=600.0), "calm", floating=0), ["VV"])
    level_db = 10 * np.log10(counts["VV"].var(axis=1).sum(axis=1))
    assert np.polyfit(np.log10(600 + 15 * np.arange(40)), level_db, 1)[0] == pytest.approx(-30, abs=6)
    iq, _ = scene_iq(1, floating=0, land_cells=3, rain_cells=3)
    power = np.mean(np.abs(iq - 136.5 - 137.2j) ** 2, axis=1)
    assert power[:3].mean() > 20 * power[3:9].mean()
    assert power[9:].mean() > 2 * power[3:9].mean()


def test_a_target_has_its_signal_to_clutter_ratio_and_spills_one_cell():
    iq, labels = scene_iq(2, pulses=131_072, scr_db=10)
    (cell,) = (label.cell for label in labels if label.label == "target")
    power = iq.var(axis=1)
    clutter = np.delete(power, [label.cell for label in labels]).mean()
    assert 10 * np.log10(power[cell] / clutter - 1) == pytest.approx(10, abs=1.5)
    assert 10 * np.log10(power[cell - 1 if cell else 1] / clutter - 1) == pytest.approx(4, abs=1.5)


def test_a_boat_is_where_its_labels_say_and_closes_when_its_doppler_is_positive():
    iq, labels = scene_iq(3, floating=0, boats=1, scr_db=30)
    iq -= 136.5 + 137.2j
    visits = sorted((label for label in labels if label.label == "target"), key=lambda label: label.start_s)
    for label in visits[1:-1]:
        stretch = iq[:, int(label.start_s * 1000) : int(label.end_s * 1000)]
        assert np.mean(np.abs(stretch) ** 2, axis=1).argmax() == label.cell
    hz = np.angle(np.sum(iq[:, 1:] * iq[:, :-1].conj())) * 1000 / (2 * np.pi)
    closing = 15 * (visits[1].cell - visits[-1].cell) / (visits[-1].start_s - visits[1].start_s)
    assert hz == pytest.approx(2 * closing / 0.03193, rel=0.05)


def test_the_file_has_the_ipix_layout_and_the_table_its_truth(tmp_path):
    scene = Scene(4, SMALL, floating=2)
    labels = write_scene(scene, tmp_path / "s.cdf")
    with netcdf_file(tmp_path / "s.cdf", mmap=False) as file:
        adc = file.variables["adc_data"]
        assert (file.version_byte, adc.typecode(), adc.shape) == (1, "b", (2000, 2, 6, 4))
        assert all(variable.long_name for variable in file.variables.values())
        vh = simulate_scene(scene, ["VH"])[0]["VH"]
        np.testing.assert_array_equal(adc[:, 1, :, 2:].view(np.uint8), vh.transpose(1, 0, 2))
    assert clutterlib.open(tmp_path / "s.cdf").truth.labels == labels
    rows = list(csv.DictReader((tmp_path / "s.truth.csv").read_text().splitlines()))
    assert [(row["recording"], int(row["cell"]), row["label"]) for row in rows] == [
        ("s.cdf", label.cell, label.label) for label in labels
    ]


def test_a_seed_gives_one_file_and_only_a_simulated_file_is_replaced(tmp_path):
    contents = []
    for seed in (1, 2, 1):
        write_scene(Scene(seed, SMALL), tmp_path / "s.cdf")
        contents.append((tmp_path / "s.cdf").read_bytes())
    assert contents[0] == contents[2] != contents[1]
    for precious, out in (("real.cdf", "real.cdf"), ("mine.truth.csv", "mine.cdf")):
        (tmp_path / precious).write_text("mine")
        with pytest.raises(UsageError, match="already exists"):
            write_scene(Scene(1, SMALL), tmp_path / out)
        assert (tmp_path / precious).read_text() == "mine"


@pytest.mark.parametrize(
    ("settings", "option"),
    [
        ({"floating": 6}, "--targets"),
        ({"land_cells": 15}, "--land"),
        ({"sea": "wild"}, "--sea"),
        ({"radar": Radar(10**9)}, "--seconds"),
    ],
)
def test_an_impossible_scene_names_the_option(settings, option):
    with pytest.raises(UsageError, match=option):
        Scene(**settings)


@pytest.mark.parametrize("seed", range(5))
def test_a_filtered_sea_keeps_the_middle_of_its_band_and_loses_the_ends(seed):
    rng, radar = np.random.default_rng(seed), Radar(8192, 1)
    echo = white(rng, (8192,))
    gain = np.abs(np.fft.fft(low_passed(rng, radar, echo)) / np.fft.fft(echo))
    assert gain[:200] == pytest.approx(1, abs=0.01)
    assert gain[4096] < 0.65
