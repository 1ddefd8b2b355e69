"""Sweeps through the stages, on a sea that the simulator didn't make."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import clutterlib
from benchmarks.sweeps.painting import found_and_other, painted, real_sea
from benchmarks.sweeps.plain_sea import PlainSea, logarithmic
from clutterlib.sensors.recording import Zone

SEA = PlainSea(
    boats=((600 + 300j, 5 - 3j), (-400 - 700j, 0j), (470 + 620j, 7 - 6j))
)  # the last crosses the first spoke
BY_SPOKE = ("video", "azimuth_deg", "time_s", "latitude", "longitude")


@cache
def arrays():
    return SEA.arrays()


@cache
def result():
    return scan(arrays())


def scan(given, **options):
    return clutterlib.scan(clutterlib.from_sweeps(**given), **options)


def only(given, spokes):
    return given | {name: given[name][spokes] for name in BY_SPOKE}


def mirrored(given):
    return given | {"azimuth_deg": -given["azimuth_deg"] % 360}


def with_video(change):
    return lambda given: given | {"video": change(given["video"].copy())}


def interfered(video):
    video[7::97, 40:120] = 500
    return video


def with_nan(video):
    video[1000:1010] = video[:, 20:30] = video[np.random.default_rng(0).random(video.shape) < 0.01] = np.nan
    return video


def glitched(given):
    azimuth_deg = given["azimuth_deg"].copy()
    azimuth_deg[50::333] = 0
    return given | {"azimuth_deg": azimuth_deg}


TWINS = {
    "logarithmic": with_video(logarithmic),
    "power": with_video(np.square),
    "tiny units": with_video(lambda video: video * 1e-9),
    "four bits": with_video(lambda video: logarithmic(video) // 16),
    "interference": with_video(interfered),
    "NaN": with_video(with_nan),
    "whole degrees": lambda given: given | {"azimuth_deg": np.rint(given["azimuth_deg"]) % 360},
    "encoder glitches": glitched,
    "lost spokes": lambda given: only(given, np.random.default_rng(0).random(len(given["time_s"])) > 0.1),
    "a silent first turn": with_video(lambda video: video * (np.arange(len(video)) > 900)[:, None]),
    "a lost turn": lambda given: only(given, (given["time_s"] < 7) | (given["time_s"] > 11)),
    "a sector not stored": lambda given: only(given, (given["azimuth_deg"] < 230) & (given["azimuth_deg"] > 20)),
    "a part of the last turn": lambda given: only(given, given["time_s"] < 18.3),
}


def test_boats_are_found_with_their_speed_and_course():
    found = result()
    assert found_and_other(found.contacts, found.tracks, SEA.truth) == (3, 0)
    contacts = found.contacts.slice(0, 3).sort_by("speed_mps").to_pydict()
    assert contacts["speed_mps"] == pytest.approx([0, abs(5 - 3j), abs(7 - 6j)], abs=0.6)
    assert contacts["course_deg"][1:] == pytest.approx(np.degrees(np.arctan2([5, 7], [-3, -6])), abs=6)


@pytest.mark.parametrize("twin", TWINS)
def test_sweeps_as_radars_record_them_give_the_same_contacts(twin):
    found = scan(TWINS[twin](arrays()))
    assert found_and_other(found.contacts, found.tracks, SEA.truth) == (3, 0)


def test_an_antenna_may_turn_the_other_way():
    found = scan(mirrored(arrays()))
    truth = tuple(track._replace(east_m=-track.east_m) for track in SEA.truth)
    assert found_and_other(found.contacts, found.tracks, truth) == (3, 0)


def test_the_radars_own_motion_is_taken_out():
    sea = replace(SEA, own_velocity=4 + 6j)
    found = scan(sea.arrays())
    assert found_and_other(found.contacts, found.tracks, sea.truth) == (3, 0)
    assert min(found.contacts["speed_mps"].to_pylist()[:3]) == 0


@pytest.mark.parametrize(("shape", "integrate"), [(0.5, None), (20, 0)])
def test_the_rate_asked_holds_at_each_range_and_bearing(shape, integrate):
    scores = scan(PlainSea(seed=1, shape=shape, sweeps=10).arrays(), pfa=1e-2, integrate=integrate).scores.to_pandas()
    zones = scores.groupby([scores.range_m > 700, scores.peak_azimuth_deg // 120]).detected.mean()
    assert zones.between(0.5e-2, 2e-2).all()


def test_a_sector_without_transmission_is_named():
    given = arrays()
    is_blank = (given["azimuth_deg"] > 250) & (given["azimuth_deg"] < 300)
    noise = np.random.default_rng(0).rayleigh(0.5**0.5, given["video"].shape)
    found = scan(given | {"video": logarithmic(np.where(is_blank[:, None], noise, given["video"]))})
    assert "blank sector" in found.summary["unscored"]
    assert not found.scores.to_pandas().peak_azimuth_deg.between(252, 298).any()
    assert found_and_other(found.contacts, found.tracks, SEA.truth) == (3, 0)


def test_thresholded_video_goes_straight_to_plots():
    given = arrays()
    found = scan(given | {"video": given["video"] > 5 * np.median(given["video"], axis=0)})
    assert found.summary["sweeps"]["thresholded"]
    assert found_and_other(found.contacts, found.tracks, SEA.truth)[0] == 3


def test_the_seas_solid_return_is_no_land_and_hides_no_boat_beyond_it():
    sea = replace(SEA, cells=256, scr_db=25, boats=((900 + 500j, 5 - 3j), (-400 - 1200j, 4j)))
    given = sea.arrays()
    found = scan(given | {"video": given["video"] > 3.3})
    assert found_and_other(found.contacts, found.tracks, sea.truth) == (2, 0)


def test_a_boat_off_a_coast_is_not_taken_for_land():
    sea = replace(SEA, cells=256, scr_db=30, boats=((1180 - 100j, 6j),))
    given = sea.arrays()
    is_land = given["range_m"] * np.sin(np.radians(given["azimuth_deg"]))[:, None] > 1300
    hills = np.random.default_rng(0).lognormal(3.5, 0.7, (sea.spokes // 3, sea.cells // 2)).repeat(3, 0).repeat(2, 1)
    found = scan(given | {"video": logarithmic(given["video"] + is_land * np.tile(hills, (sea.sweeps, 1)))})
    assert found_and_other(found.contacts, found.tracks, sea.truth)[0] == 1
    assert (
        found.contacts.filter(found.contacts["expected_false"].to_numpy() < 0.01)["motion"].to_pylist().count("moving")
        == 1
    )


@pytest.mark.parametrize("scale", [logarithmic, np.asarray])
def test_a_long_ship_of_moderate_strength_is_one_contact(scale):
    ships = ((500 + 500j, 6j, 200), (-700 - 300j, 4 - 4j, 120), (300 - 800j, 0j, 80))  # middle, velocity, length
    parts = [
        (middle + metres * np.exp(1j * np.angle(velocity)), velocity)
        for middle, velocity, length_m in ships
        for metres in np.linspace(-length_m / 2, length_m / 2, length_m // 20 + 1)
    ]
    given = replace(SEA, sweeps=12, scr_db=12, boats=tuple(parts)).arrays()
    contacts = scan(given | {"video": scale(given["video"])}).contacts.to_pandas()
    contacts = contacts.query("expected_false < 0.01").sort_values("length_m", ascending=False)
    assert list(contacts.length_m) == pytest.approx([200, 120, 80], rel=0.3)
    assert list(contacts.speed_mps) == pytest.approx([6, abs(4 - 4j), 0], abs=0.6)
    assert np.abs((contacts.course_deg[:2] - [0, 135] + 180) % 360 - 180).max() < 6


def test_video_whose_noise_is_under_one_count_gives_no_contact():
    given = PlainSea(seed=2, sweeps=12, cells=256).arrays()
    found = scan(given | {"video": np.rint(given["video"] / 3.5).clip(0, 15).astype(np.uint8)})
    assert not found.summary["sweeps"]["thresholded"]
    assert found_and_other(found.contacts, found.tracks, ()) == (0, 0)


def test_a_mask_hides_its_sector():
    recording = replace(clutterlib.from_sweeps(**arrays()), masks=(Zone(None, (190, 230)),))
    found = clutterlib.scan(recording)
    assert found_and_other(found.contacts, found.tracks, SEA.truth) == (2, 0)


def test_another_rate_needs_no_new_scores():
    again = scan(arrays(), pfa=1e-2, integrate=0)
    assert result().rethreshold(pfa=1e-2, integrate=0).scores.equals(again.scores)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda given: given | {"azimuth_deg": 40 + 30 * np.sin(given["time_s"])}, "turn"),
        (lambda given: given | {"time_s": given["time_s"] * 1000}, "seconds"),
        (lambda given: given | {"video": given["video"][:, :4], "range_m": given["range_m"][:4]}, "too few"),
        (lambda given: given | {"range_m": given["range_m"] / 1000}, "kilometres"),
        (with_video(np.zeros_like), "flat in every spoke"),
    ],
)
def test_what_cannot_be_judged_is_refused(change, message):
    with pytest.raises(clutterlib.ClutterError, match=message):
        scan(change(arrays()))


def streamed(given, edges):
    stream = clutterlib.Stream(range_m=given["range_m"])
    pieces = ({name: given[name][start:stop] for name in BY_SPOKE} for start, stop in itertools.pairwise(edges))
    updates = [*(stream.push(piece.pop("video"), **piece) for piece in pieces), stream.close()]
    return [
        pa.concat_tables(getattr(update, name) for update in updates)
        for name in ("scores", "contacts", "tracks", "unscored")
    ]


def test_a_stream_agrees_with_the_scan_in_any_pieces():
    count = len(arrays()["time_s"])
    scores, contacts, tracks, _ = streamed(
        arrays(), [0, *np.sort(np.random.default_rng(0).integers(count, size=90)), count]
    )
    whole, *_ = streamed(arrays(), [0, count])
    assert scores["score_long"].to_numpy() == pytest.approx(whole["score_long"].to_numpy(), abs=1e-3)
    assert len(scores) == len(result().scores)
    assert np.mean(scores["detected"]) == pytest.approx(np.mean(result().scores["detected"]), rel=0.5)
    last = contacts.filter(np.array(contacts["state"]) == "ended")
    assert found_and_other(last, tracks, SEA.truth) == (3, 0)


def test_a_long_gap_ends_a_streams_contacts_and_is_named():
    given = arrays()
    given = given | {"time_s": given["time_s"] + 3600 * (given["time_s"] >= 12.5)}
    _, contacts, _, unscored = streamed(given, range(0, len(given["time_s"]) + 1, 360))
    assert contacts["ended_by"].to_pylist().count("gap") == 3
    assert max(row["end_s"] - row["start_s"] for row in unscored.to_pylist()) == pytest.approx(3600, abs=1)


def test_a_stream_refuses_a_bad_piece_and_goes_on():
    stream = clutterlib.Stream(range_m=SEA.range_m)
    video = arrays()["video"]
    stream.push(video[0], azimuth_deg=0, time_s=5)
    for logs, message in (({"time_s": 4}, "goes back"), ({"time_s": [6, 7]}, "doesn't fit"), ({}, "no time")):
        with pytest.raises(clutterlib.RecordingError, match=message):
            stream.push(video[1], azimuth_deg=0.5, **logs)
    assert not len(stream.push(video[1], azimuth_deg=0.5, time_s=5.01).scores)


def test_a_stream_whose_antenna_stops_is_closed_before_it_fills_the_memory():
    given = arrays()
    stream = clutterlib.Stream(range_m=SEA.range_m)
    stream.push(given["video"][:900], azimuth_deg=given["azimuth_deg"][:900], time_s=given["time_s"][:900])
    with pytest.raises(clutterlib.RecordingError, match="go round"):
        stream.push(np.tile(given["video"], (2, 1)), azimuth_deg=130, time_s=3.2 + np.arange(11520) / 288)


def test_as_few_cells_as_an_ipix_file_has_are_scanned():
    given = arrays()
    found = scan(given | {"video": given["video"][:, 70:84], "range_m": given["range_m"][70:84]})
    assert found.contacts["speed_mps"][0].as_py() == pytest.approx(abs(5 - 3j), abs=1)


def test_real_sweeps_give_the_painted_targets_alone(samples):
    sea = clutterlib.scan(real_sea().recording)
    assert found_and_other(sea.contacts, sea.tracks, ()) == (0, 0)
    recording = painted(2001, 1900)  # no two of its targets share a resolution cell
    found = clutterlib.scan(recording)
    assert found_and_other(found.contacts, found.tracks, recording.sweeps.objects) == (8, 0)
