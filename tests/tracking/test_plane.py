"""The link stage for sweeps, on plots that are made here and come from no video."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyproj import Geod
from scipy.stats import multivariate_normal
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import KalmanUpdater

import clutterlib
from clutterlib.storage.schemas import PLOTS, RECORDINGS, table_of
from clutterlib.tracking import motion
from clutterlib.tracking.chains import Chain, chains_of
from clutterlib.tracking.compare.matching import TRACK_ROW, Matcher
from clutterlib.tracking.contacts import link
from clutterlib.tracking.live import LiveContacts
from clutterlib.tracking.numbering import Numbering
from clutterlib.tracking.plane import merits
from clutterlib.tracking.plane import motion as plane_motion
from clutterlib.tracking.plane.false_contacts import LEAST_MERIT, TRACKS_A_PLOT, PlaneClutter
from clutterlib.tracking.plane.plots import PLOT, PLOT_SHARES

TURN_S, SECTORS, GATES, GATE_M, BEAM_DEG, RESOLUTION_M = 2.5, 45, 50, 40.0, 1.5, 20.0
START = datetime(2027, 1, 1, tzinfo=UTC)
GEOD = Geod(ellps="WGS84")


def row_of(sweeps, name="a.h5", start_s=0.0, origin=0j, turn_s=TURN_S):
    longitude, latitude, _ = GEOD.fwd(-1.0, 50.0, 90 - np.angle(origin, deg=True), abs(origin))
    facts = {"turn_s": turn_s, "sectors": SECTORS, "beamwidth_deg": BEAM_DEG, "resolution_m": RESOLUTION_M}
    return dict.fromkeys(RECORDINGS.names) | {
        **{"recording": name, "kind": "sweeps", "sensor": "sweeps", "assumed": [], "pols": [None]},
        **{"cells": GATES, "first_cell": 0, "last_cell": GATES - 1, "first_range_m": GATE_M / 2, "cell_m": GATE_M},
        **{"prf_hz": SECTORS / turn_s, "window_s": turn_s / SECTORS, "hop_s": turn_s / SECTORS, "first_window": 0},
        **{"pulses": sweeps * SECTORS, "last_window": sweeps * SECTORS - 1, "looks": sweeps * SECTORS * GATES},
        "start_utc": START + timedelta(seconds=start_s),
        "sweeps": facts | {"thresholded": False, "latitude": latitude, "longitude": longitude},
    }


def plots_of(sweeps, echoes=lambda time_s: [], seed=0, start_s=0.0, own_mps=0j):
    """`echoes` gives a dict for each at a time: its `place` in the first recording's frame, and any other columns."""
    rng = np.random.default_rng(seed)
    parts = []
    for sweep in range(sweeps):
        radar = own_mps * (start_s + (sweep + 0.5) * TURN_S)
        plots = rng.poisson(PLOT_SHARES[1] * SECTORS * GATES)
        sight = rng.uniform(100, GATES * GATE_M, plots) * np.exp(2j * np.pi * rng.random(plots))
        rows = [{"place": radar + own, "strength": rng.exponential() - np.log(PLOT_SHARES[1])} for own in sight]
        for index, echo in enumerate(echoes(start_s + sweep * TURN_S)):
            passed_s = start_s + TURN_S * (sweep + turned(echo["place"] - radar))
            rows.append((echo := echoes(passed_s)[index]) | {"place": echo["place"] + rng.normal(0, 2, 2) @ [1, 1j]})
        parts.append(pd.DataFrame(rows).assign(sweep=sweep, radar=radar))
    usual = {"width_cells": RESOLUTION_M / GATE_M, "width_deg": BEAM_DEG, "is_extended": False, "is_second_line": False}
    plots = pd.concat(parts).reindex(columns=["place", "strength", "sweep", "radar", *usual]).astype(object)
    plots = plots.fillna(usual | {"strength": 9.0}).infer_objects()
    place, sight = plots.place.to_numpy() - own_mps * start_s, (plots.place - plots.radar).to_numpy()
    plots = plots.assign(east_m=place.real, north_m=place.imag, range_m=abs(sight), azimuth_deg=360 * turned(sight))
    plots = plots.assign(time_s=TURN_S * (plots.sweep + turned(sight))).sort_values("time_s")
    return table_of({name: plots[name].to_numpy() for name in plots if name in PLOTS.names}, PLOTS)


def turned(sight):
    return (0.25 - np.angle(sight) / (2 * np.pi)) % 1


def found(linked):
    return linked.contacts.to_pandas().query("expected_false < 0.01").sort_values("speed_mps")


def linked_alone(sweeps, echoes, seed=0):
    plots = plots_of(sweeps, echoes, seed)
    return link(Chain([row_of(sweeps)]), lambda _: [plots], None)


def test_a_boat_is_one_contact_through_the_files_of_a_moving_radar():
    def boat(time_s):
        return -150 + 900j + 6 * time_s  # it crosses the bearing at which sweeps begin

    own_mps = 2 - 3j
    rows = [row_of(8, f"{n}.h5", 25.0 * n, own_mps * 25 * n, TURN_S + n / 500) for n in range(3)]
    plots = {
        row["recording"]: plots_of(8, lambda time_s: [{"place": boat(time_s)}], n, 25.0 * n, own_mps)
        for n, row in enumerate(rows)
    }
    (chain,) = chains_of(rows)
    linked = link(chain, lambda row: [plots[row["recording"]]], None)
    (contact,) = found(linked).itertuples()
    assert (contact.motion, contact.first_recording, contact.last_recording) == ("moving", "0.h5", "2.h5")
    assert (contact.speed_mps, contact.course_deg) == pytest.approx((6, 90), rel=0.03)
    track = linked.tracks.to_pandas().query(f"contact == {contact.contact}")
    clock_s = (track.utc - START).dt.total_seconds().to_numpy()
    bearing_deg, _, metres = GEOD.inv(0 * clock_s - 1, 0 * clock_s + 50, track.longitude, track.latitude)
    assert 1j * metres * np.exp(-1j * np.radians(bearing_deg)) == pytest.approx(boat(clock_s), abs=6)
    assert track.range_m.to_numpy() == pytest.approx(abs(boat(clock_s) - own_mps * clock_s), abs=10)
    for row in track.dropna(subset="plot").itertuples():
        assert plots[row.recording]["east_m"][int(row.plot)].as_py() == pytest.approx(row.east_m, abs=15)


@pytest.mark.parametrize("other", [{"turn_s": 1.5}, {"origin": 5000j}])
def test_another_radars_file_is_another_chain(other):
    assert len(chains_of([row_of(8), row_of(8, "b.h5", 21.0, **other)])) == 2


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_object_is_found_though_each_sweep_has_stronger_clutter(seed):
    contacts = found(linked_alone(8, lambda time_s: [{"place": 1200 + (2 + 3j) * time_s, "strength": 5.0}], seed))
    assert contacts.speed_mps.tolist() == pytest.approx([3.6], abs=0.5)


def test_crests_that_travel_together_are_no_contacts():
    """Each lasts for four sweeps, and is as strong as the object above."""
    rng = np.random.default_rng(0)
    starts = rng.uniform(300, 1800, (9, 60)) * np.exp(2j * np.pi * rng.random((9, 60)))
    phases = rng.integers(4, size=60)

    def crests(time_s):
        life, age = np.divmod(time_s / TURN_S + phases, 4)
        places = starts[life.astype(int), np.arange(60)] + 7j * TURN_S * age
        return [{"place": place, "strength": 4 + rng.exponential()} for place in places]

    assert found(linked_alone(12, crests)).empty


def test_a_ships_sidelobes_and_multiples_are_no_contacts():
    def echoes(time_s):
        ship = 600 + 5j * time_s
        ghosts = [ship * np.exp(1j * turn) for turn in (-2.0, -0.3, 0.2, 0.4, 1.0, 3.0)] + [2 * ship]
        others = [{"place": place} for place in (*ghosts, -1500j)]
        return [{"place": ship, "strength": 25.0, "width_cells": 2.5, "width_deg": 4.0}, *others]

    contacts = found(linked_alone(14, echoes))
    assert contacts.speed_mps.tolist() == pytest.approx([0, 5], abs=0.3)
    assert contacts.motion.tolist() == ["fixed", "moving"]


@pytest.mark.parametrize("solid", [True, False], ids=["as a solid echo", "as highlights"])
def test_land_is_one_fixed_contact_and_a_boat_off_it_another(solid):
    def echoes(time_s):
        inland = [{"place": east + 1450j, "is_second_line": not solid} for east in range(-700, 700, 130)]
        inland.append({"place": 1380j + 2 * time_s, "is_second_line": not solid})
        size = {"is_extended": True, "width_cells": 3.0, "width_deg": 5.0}
        coast = [{"place": east + 1300j} | size for east in range(-800, 800, 100)]
        return [{"place": 300 + 900j + 4 * time_s, "is_second_line": True}, *inland, *(coast if solid else [])]

    contacts = found(linked_alone(12, echoes))
    assert contacts.motion.tolist() == ["fixed", "moving"]
    assert contacts.speed_mps.tolist() == pytest.approx([0, 4], abs=0.3)


def test_brief_tracks_in_rain_are_no_land():
    def echoes(time_s):
        places = 1000j + 150 * np.arange(6)
        return [{"place": place, "is_second_line": True, "strength": 7.0} for place in places if 5 <= time_s < 10]

    assert found(linked_alone(8, echoes)).empty


def test_in_raw_video_a_coast_and_each_long_ship_are_one_contact():
    scene = clutterlib.simulate_sweeps(seed=3, seconds=20, targets=0, boats=0, ships=2, spokes=720, cells=256)
    result = clutterlib.scan(scene)
    contacts, tracks = found(result), result.tracks.to_pandas().groupby("contact").first()
    assert contacts.motion.tolist() == ["fixed", "fixed", "moving"]
    first = tracks.loc[contacts.contact]
    for time_s, east_m, north_m in scene.sweeps.objects:
        assert (
            np.abs(np.interp(first.time_s, time_s, east_m + 1j * north_m) - first.east_m - 1j * first.north_m).min()
            < 15
        )


def test_a_stream_confirms_a_boat_once_and_ends_it_when_it_has_gone():
    plots = plots_of(42, lambda time_s: [{"place": 900 + 5j * time_s}] if time_s < 12 * TURN_S else [])
    live, rows, tracks = LiveContacts(row_of(0), None, count(1).__next__), [], []
    for sweep in range(42):
        live.push([plots.filter(plots["sweep"].to_numpy() == sweep)], row_of(sweep + 1), rows, tracks)
    assert {row["contact"] for row in rows} == {1}
    assert (rows[0]["state"], rows[-1]["state"], rows[-1]["ended_by"]) == ("confirmed", "ended", "fading")
    assert rows[0]["end_s"] < 6 * TURN_S
    assert rows[-1]["speed_mps"] == pytest.approx(5, abs=0.3)
    assert np.diff(pa.concat_tables(tracks)["time_s"]) == pytest.approx(TURN_S, abs=0.1)


def test_objects_at_one_range_are_told_apart_when_scans_are_compared_and_numbered():
    tracks = linked_alone(8, lambda _: [{"place": 1000 + 0j}, {"place": -1000j}]).tracks
    own = [tracks.filter(np.abs(tracks["azimuth_deg"].to_numpy() - degrees) < 1) for degrees in (90, 180)]
    numbers = [table["contact"][0].as_py() for table in own]
    rows = pa.concat_tables(own).select(TRACK_ROW.names).to_pandas().to_records(index=False).astype(TRACK_ROW)
    matcher = Matcher()
    matcher.add(0, rows, rows)
    assert sorted(matcher.matches()) == sorted(zip(numbers, numbers, strict=True))
    later = pa.array([own[1].to_pylist()], pa.list_(pa.struct(tracks.schema)))
    assert Numbering(own).numbers(["a.h5"], later).tolist() == numbers[1:]


def test_one_model_in_the_plane_is_stone_soups_kalman_filter(monkeypatch):
    """With an error that is long across the line of sight, and each plot at its own time."""
    monkeypatch.setattr(motion, "SWITCHES", np.eye(3))
    monkeypatch.setattr(plane_motion, "SCATTERS", (1, 1))
    angle, variance = 0.6, np.array([[1.0], [25.0]])
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    errors = axes @ np.diag(variance[:, 0]) @ axes.T
    ours = plane_motion.PlaneMotion(2, speed=3.0, drift=0.0, cruising=0.0, manoeuvring=0.0)
    state = ours.born(np.array([[10.0], [20.0], [angle], [0.0]]), variance)
    covariance = np.diag([0.0, 9, 0, 9])
    covariance[::2, ::2] = errors
    theirs = GaussianState([10, 0, 20, 0], covariance, timestamp=START)
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0)] * 2))
    updater = KalmanUpdater(LinearGaussian(4, (0, 2), errors))
    for time, *place in ((1.2, 14, 21), (1.9, 13, 27), (3.4, 22, 25)):
        state, _ = ours.updated(ours.predicted(state, 1), np.array([*place, angle, time])[:, None], variance)
        now = START + timedelta(seconds=time)
        theirs = updater.update(SingleHypothesis(predictor.predict(theirs, now), Detection(place, timestamp=now)))
    place, velocity = (axes @ part[:, motion.CRUISES, 0] for part in ours.parts(state)[:2])
    assert np.column_stack([place, velocity]).ravel() == pytest.approx(np.ravel(theirs.state_vector))


def test_the_density_on_a_line_is_that_of_a_gaussian_process():
    rng = np.random.default_rng(0)
    plots = np.zeros(5, PLOT)
    plots["clock_s"], plots["sight"], plots["along_m"], plots["across_m"] = (
        np.arange(5) * 2.0,
        1,
        3,
        rng.uniform(4, 8, 5),
    )
    plots["place"] = (2 + 1j) * plots["clock_s"] + rng.normal(0, 2, (5, 2)) @ [1, 1j]
    offset, time_s = plots["place"][1:] - plots["place"][0], plots["clock_s"][1:]
    density = 0.0
    for scatters, own_chance in np.ndenumerate(merits._SCATTER_CHANCES):
        for speed, chance in zip(merits._SPEEDS_MPS.ravel(), merits._SPEED_CHANCES.ravel(), strict=True):
            own = own_chance * chance
            for values, name, scatter in zip(
                (offset.real, offset.imag), ("along_m", "across_m"), scatters, strict=True
            ):
                noise = (merits._SCATTERS.flat[scatter] * plots[name].astype(float)) ** 2
                covariance = speed**2 * np.outer(time_s, time_s) + noise[0] + np.diag(noise[1:])
                own *= multivariate_normal.pdf(values, None, covariance)
            density += own
    assert merits._on_a_line(plots, np.ones((1, 5), bool)) == pytest.approx(np.log(density))


@pytest.mark.parametrize("scale", [1.0, 1.6])
def test_the_rate_of_false_tracks_is_about_that_asked_and_objects_do_not_raise_it(scale):
    rng = np.random.default_rng(0)
    samples = [LEAST_MERIT + rng.exponential(scale, rng.poisson(60)) for _ in range(20)]
    merit = LEAST_MERIT + scale * np.log(60 / 0.01)
    for objects in ([], merit + np.arange(3, 19, 2)):
        rates = [PlaneClutter(np.append(own, objects), 60 / TRACKS_A_PLOT).expected_false(merit) for own in samples]
        assert 0.005 < np.median(rates) < 0.06
