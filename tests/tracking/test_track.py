"""`clutterlib.track`, on bare plots."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import clutterlib
from benchmarks.plane_plots import TURN_S, clutter, found_tracks, held_shares, plots_at, scene
from clutterlib.storage.schemas import CONTACTS, TRACKS
from clutterlib.tracking.plane.turns import looks_of, turn_s_of


def boat_and_buoy(looks=30):
    """The boat makes 5 m/s on 037°."""
    rng = np.random.default_rng(0)
    look = np.arange(looks)
    boat, buoy = 200 + (3 + 4j) * TURN_S * look, np.full(looks, -300 + 100j)
    seen = (
        plots_at(look + 0.3 * n, own + rng.normal(0, 3, (looks, 2)) @ [1, 1j]) for n, own in enumerate((boat, buoy))
    )
    return pd.concat([*seen, clutter(rng, looks, 3)], ignore_index=True)


def test_a_boat_has_its_speed_and_course_and_a_buoy_has_none():
    plots = boat_and_buoy().drop(index=[10, 11, 12]).reset_index(drop=True)
    result = clutterlib.track(plots)
    assert (result.contacts.schema, result.tracks.schema) == (CONTACTS, TRACKS)
    contacts = result.contacts.to_pandas().query("expected_false < 0.01").set_index("motion")
    assert sorted(contacts.index) == ["fixed", "moving"]
    assert contacts.loc["moving", ["speed_mps", "course_deg"]].tolist() == pytest.approx([5, 36.9], rel=0.03)
    assert contacts.speed_mps["fixed"] == 0
    track = result.tracks.to_pandas().query(f"contact == {contacts.contact['moving']}")
    assert track.time_s.to_numpy() == pytest.approx(TURN_S * np.arange(30))
    assert track["plot"].dropna().tolist() == list(range(27))
    errors_m = np.abs(track.east_m + 1j * track.north_m - 200 - (3 + 4j) * track.time_s)
    assert np.sqrt(np.mean(errors_m**2)) < 2.5  # that of the plots is 4.2


def test_the_order_frame_clock_and_container_of_the_plots_make_no_difference():
    plots = boat_and_buoy(16)
    expected = clutterlib.track(plots).tracks.to_pandas()
    shifts = {"time_s": 1.8e9, "east_m": 5e5, "north_m": 7e6}
    untidy = pd.concat([plots, plots[:5], plots[:3].assign(east_m=np.nan)]) + pd.Series(shifts)
    untidy = untidy.sample(frac=1, random_state=1).assign(note="text", strength=None)
    dated = untidy.assign(time_s=pd.to_datetime(untidy.time_s, unit="s", utc=True))
    for given in (pa.table(untidy), untidy.to_dict("list"), dated):
        tracks = clutterlib.track(given).tracks.to_pandas()
        assert (tracks[list(shifts)] - pd.Series(shifts)).to_numpy() == pytest.approx(expected[list(shifts)], abs=1e-3)
        seen = tracks.dropna(subset="plot")
        assert untidy.time_s.iloc[seen["plot"].astype(int)].to_numpy() == pytest.approx(seen.time_s, abs=1e-3)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_too_few_plots_give_no_contact(rows):
    result = clutterlib.track(boat_and_buoy()[:rows])
    assert not result.contacts.filter(result.contacts["expected_false"].to_numpy() < 0.01)
    assert result.tracks.schema == TRACKS


@pytest.mark.parametrize(
    ("plots", "words"),
    [
        ("plots.csv", "not a str"),
        ({"time_s": [0], "x": [0], "north_m": [0]}, "no column east_m, only time_s, x, north_m"),
        ({"time_s": [0], "east_m": ["far"], "north_m": [0]}, "east_m is no column of numbers"),
        ({"time_s": [0, 1], "east_m": [0], "north_m": [0]}, "2, 1, 1 rows"),
        ({"time_s": [0, 2.5e9], "east_m": [0, 0], "north_m": [0, 0]}, "time_s runs from"),
        ({"time_s": [0] * 300, "east_m": np.linspace(-1, 1, 300), "north_m": [50] * 300}, "in metres"),
        ({"time_s": range(0, 75_000, 2500), "east_m": range(30), "north_m": [0] * 30}, "2,500 s apart"),
    ],
)
def test_what_is_no_table_of_plots_is_refused(plots, words):
    with pytest.raises(clutterlib.UsageError, match=words):
        clutterlib.track(plots)


@pytest.mark.parametrize("step_s", [1e-6, 0.1, TURN_S], ids=["own times", "rounded times", "one time a turn"])
@pytest.mark.parametrize("plots_a_look", [1, 300])
def test_turns_are_found_though_some_are_missing(step_s, plots_a_look):
    plots = pd.concat([boat_and_buoy(), clutter(np.random.default_rng(1), 30, plots_a_look)]).sort_values("time_s")
    plots = plots[~(plots.time_s // TURN_S).isin([7, 20, 21])]
    time_s = (plots.time_s.to_numpy() + 1e-9) // step_s * step_s
    turn_s = turn_s_of(time_s, (plots.east_m + 1j * plots.north_m).to_numpy())
    assert turn_s == pytest.approx(TURN_S, rel=0.01)
    assert np.abs(looks_of(time_s, turn_s) - time_s // TURN_S).max() <= 1


def test_boats_that_meet_and_turn_keep_a_track_each():
    plots, truth = scene(100, plots_a_look=10, scatter_m=4, seen=0.85)
    contacts, tracks = found_tracks(plots)
    assert len(contacts) == 3
    assert min(held_shares(tracks, truth)) > 0.9
    assert tracks["plot"].dropna().is_unique


def test_a_boat_is_followed_back_into_the_echo_of_another():
    look = np.arange(40)
    one, other = 10.0 * look + 0j, 10.0 * look + 1.5j * look
    _, tracks = found_tracks(pd.concat([plots_at(look, one), plots_at(look, other)[15:]]))
    assert tracks.groupby("contact").agg({"time_s": "min", "plot": "count"}).sort_values("plot").values.tolist() == [
        [0, 25],
        [0, 40],
    ]


def test_random_plots_give_few_contacts():
    rates = [clutterlib.track(clutter(np.random.default_rng(seed), 8, 60)).contacts for seed in range(10)]
    assert min(pa.concat_tables(rates)["expected_false"].to_pylist(), default=1) > 0.01


def test_real_boats_are_held(samples):
    shares = []
    for trial in (2, 3, 4, 5, 13):
        plots, truth = (pd.read_csv(samples.parent / "plots" / f"autoferry-{trial}{end}.csv") for end in ("", "-truth"))
        shares += held_shares(found_tracks(plots)[1], truth)
    assert np.mean(shares) >= 0.92
