from dataclasses import replace

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic
from scipy import stats
from typer.testing import CliRunner

import clutterlib
from clutterlib import UsageError
from clutterlib.cli.commands import app
from clutterlib.simulate.sweeps.objects import SWERLING_1, Path, Vessel
from clutterlib.simulate.sweeps.radar import TurningRadar
from clutterlib.simulate.sweeps.scene import SweepScene
from clutterlib.simulate.sweeps.sea import Sea, Waves

RADAR = TurningRadar(beamwidth_deg=3, spokes=360, cells=64, first_range_m=300, bits=16, logarithmic=False)
NO_SEA = Sea(cnr_db=-60, spike_share=0)
SMALL = {"seconds": 5, "spokes": 128, "cells": 64}


def power_of(scene):
    """Over the noise, (sweeps, spokes, cells), from linear video."""
    return np.square(np.array(list(scene.video())) / 65535 * 10 ** (scene.radar.full_scale_db / 20))


def test_noise_is_rayleigh_with_unit_power():
    power = power_of(SweepScene(sweeps=2, radar=RADAR, sea=NO_SEA))
    assert stats.kstest(power[..., ::6].ravel(), "expon").pvalue > 0.01


def test_the_seas_level_falls_with_range_and_is_highest_upwind():
    sea = Sea(cnr_db=25, falloff=3, wind_from_deg=90, crosswind_db=-8, downwind_db=-4, gusts_db=0, spike_share=0)
    power = power_of(SweepScene(sweeps=12, radar=replace(RADAR, height_m=5), sea=sea)).mean(axis=0)
    slope = np.polyfit(np.log(RADAR.range_m), np.log(power.mean(axis=0)), 1)[0]
    by_bearing = [10 * np.log10(power[deg - 10 : deg + 10, 27:37].mean()) for deg in (90, 180, 270)]
    assert slope == pytest.approx(-3, abs=0.3)
    assert by_bearing == pytest.approx([25, 17, 21], abs=1.5)


def test_crests_travel_downwind_as_deep_water_waves_do():
    sea = Sea(period_s=8, wind_from_deg=270, spreading=40, swell_share=0)
    waves = Waves(np.random.default_rng(0), sea, RADAR)
    before, after = (np.fft.fft2(waves.snapshot(time_s).values.real) for time_s in (0, 1))
    strongest = np.abs(before[0, 1:128]).argmax() + 1  # of the waves that run along the east axis
    k = 2 * np.pi * strongest / (256 * waves.step_m)
    assert -np.angle(after[0, strongest] / before[0, strongest]) == pytest.approx(np.sqrt(9.81 * k), rel=1e-3)
    assert np.sqrt(9.81 * k) == pytest.approx(2 * np.pi / 8, rel=0.2)


def test_the_video_of_a_swell_correlates_after_a_period_and_against_after_half():
    sea = Sea(period_s=8, swell_share=0, cnr_db=30, spike_share=0, gusts_db=0)
    level = np.log(power_of(SweepScene(sweeps=10, radar=replace(RADAR, turn_s=2), sea=sea)) + 1)
    level -= level.mean(axis=0)
    half, whole = (np.mean(level[lag:] * level[:-lag]) / level.var() for lag in (2, 4))
    assert half < -0.15
    assert whole > 0


def test_spikes_are_born_on_crests_and_go_downwind():
    waves = Waves(rng := np.random.default_rng(0), Sea(wind_from_deg=0, spike_share=0.05), replace(RADAR, turn_s=0.5))
    spikes = waves.spikes(rng, 10, 0j)
    assert waves.snapshot(10.25).at(spikes.place_m.real, spikes.place_m.imag).real.mean() > 1
    assert -waves.sea.crest_speed_mps < spikes.velocity_mps.imag.mean() < -0.5 * waves.sea.crest_speed_mps
    assert 1 <= spikes.life_s.min() < spikes.life_s.max() <= 4


def test_a_point_has_the_scr_the_beam_and_the_pulse_asked_for():
    buoy = Vessel(Path(east_m=540), scr_db=50, fading=1e6)
    power = power_of(SweepScene(sweeps=1, radar=RADAR, sea=NO_SEA, vessels=(buoy,)))[0] / 1e5
    assert power[90, 32] == pytest.approx(1, rel=0.02)
    assert power[90, [31, 33]] == pytest.approx(0.5, rel=0.03)  # half a resolution away
    assert power[[87, 93], 32] == pytest.approx(2.0**-8, rel=0.3)  # a beamwidth away, both ways


def test_swerling_1_is_exponential_and_a_ship_has_sidelobes():
    small = replace(RADAR, spokes=120, beamwidth_deg=6, cells=16, full_scale_db=90)
    ship = Vessel(Path(east_m=360), scr_db=70, fading=SWERLING_1)
    power = power_of(SweepScene(sweeps=60, radar=small, sea=NO_SEA, vessels=(ship,)))[..., 8]
    assert stats.kstest(power[:, 30] / 1e7, "expon").pvalue > 0.01
    assert 10 * np.log10(power[:, 33:36].mean(axis=0).max() / power[:, 30].mean()) == pytest.approx(-52, abs=4)


@pytest.mark.parametrize("seed", range(4))
def test_an_echo_lies_on_its_true_track_from_a_platform_that_turns(seed):
    rng = np.random.default_rng(seed)
    quiet = {"cnr_db": -60, "interference": 0, "rain": False, "bits": 16, "logarithmic": True, "stc": 0}
    scene = SweepScene.drawn(
        rng, sweeps=3, cells=96, objects=1, scr_db=(35, 35), platform=Path(0, 0, 7, 40, 3), spokes=400, **quiet
    )
    recording = scene.recording()
    spokes, (track,) = recording.sweeps.read_spokes(slice(None)), recording.sweeps.objects
    video = recording.read_parts(None, slice(None), slice(None))[0]
    spoke, cell = np.unravel_index(video.argmax(), video.shape)
    radar = spokes.latitude[spoke], spokes.longitude[spoke]
    seen = Geodesic.WGS84.Direct(*radar, spokes.azimuth_deg[spoke], recording.range_m[cell])
    line = Geodesic.WGS84.Inverse(*recording.position, seen["lat2"], seen["lon2"])
    place = line["s12"] * 1j * np.exp(-1j * np.radians(line["azi1"]))
    true = np.interp(spokes.time_s[spoke], track.time_s, track.east_m + 1j * track.north_m)
    assert abs(place - true) < scene.radar.cell_m + recording.range_m[cell] * np.radians(0.9)


def test_a_path_that_turns_is_a_circle():
    place = Path(0, 0, 10, 0, 3).at(np.array([30.0, 60, 120]))
    radius_m = 10 / np.radians(3)
    assert place == pytest.approx(radius_m * np.array([1 + 1j, 2, 0]), abs=1e-6)


def test_faults_land_and_rain_show():
    radar = replace(RADAR, blank_deg=(350, 20), interference=8)
    power = power_of(SweepScene(sweeps=4, radar=radar, sea=Sea(cnr_db=20)))
    assert np.median(power[:, np.r_[350:360, 0:20]]) == pytest.approx(np.log(2), rel=0.15)
    assert 15 < (power > 0.99e6).any(axis=2).sum() < 50
    plain, land, rain = (
        power_of(SweepScene(sweeps=2, radar=RADAR, sea=NO_SEA, **more)) for more in ({}, {"land": True}, {"rain": True})
    )
    assert np.corrcoef(land[0].ravel(), land[1].ravel())[0, 1] > 0.6
    assert rain.mean() > 1.5 * plain.mean()


@pytest.mark.parametrize(("bits", "linear"), [(1, False), (4, True), (4, False), (12, True), (16, False)])
def test_video_fills_its_bits(bits, linear):
    recording = clutterlib.simulate_sweeps(bits=bits, linear=linear, interference=5, **SMALL)
    video = recording.read_parts(None, slice(None), slice(None))[0]
    assert video.max() == 2**bits - 1
    assert 0 < video.mean() < video.max() / 2


def test_the_command_writes_a_file_that_holds_its_truth(tmp_path):
    out = tmp_path / "scene.h5"
    small = ["--seconds", "5", "--spokes", "128", "--cells", "200", "--own-speed", "4"]
    done = CliRunner().invoke(app, ["simulate", "sweeps", "--out", str(out), *small])
    assert "ship 0" in done.output
    recording = clutterlib.open(out)
    speeds = [np.hypot(*np.diff(track[1:])).sum() / track.time_s[-1] for track in recording.sweeps.objects]
    assert recording.kind == "sweeps"
    assert recording.duration_s == pytest.approx(5, rel=0.03)
    assert [speed > 2.9 for speed in speeds] == [True, True, True, False, False, True]
    assert speeds[4] == 0
    assert clutterlib.simulate_sweeps(out, empty=True, **SMALL).sweeps.objects == ()
    clutterlib.simulate_sweeps(out, **SMALL)  # an empty scene is known to be simulated too


def test_bad_options_and_a_users_file_are_refused(tmp_path):
    (own := tmp_path / "own.h5").write_bytes(b"mine")
    for options, words in [
        ({"out": own}, "already exists"),
        ({"out": tmp_path / "a.npz"}, "ends in .h5"),
        ({"bits": 17}, "--bits 17"),
        ({"seconds": float("nan")}, "--seconds"),
        ({"spokes": 16384, "cells": 16384}, "too large"),
        ({"sea": "wet"}, "no such sea"),
    ]:
        with pytest.raises(UsageError, match=words):
            clutterlib.simulate_sweeps(**options)
    assert own.read_bytes() == b"mine"
