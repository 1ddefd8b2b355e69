"""Thresholds and events from made-up scores, whose clutter is standard normal."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage, stats

from clutterlib.scanning.events.grouping import find_events
from clutterlib.scanning.events.runs import RunFinder
from clutterlib.scanning.plan import Extent
from clutterlib.scanning.score import AreaScores
from clutterlib.scanning.thresholds import cfar
from clutterlib.scanning.thresholds.cfar import CELLS, MODEL, clutter_pools, score_blocks, set_thresholds
from clutterlib.scanning.thresholds.pool import Pool
from clutterlib.sensors.kinds import SENSORS
from clutterlib.sensors.tile import WindowSpec

MODEL_POOL = Pool(np.random.default_rng(0).normal(size=(40, 1000)), overlap=4)
EXACT = stats.norm.isf(1e-2)


def clutter(cells=14, windows=1021, channels=1, seed=1):
    return np.random.default_rng(seed).normal(size=(channels, cells, windows)).astype(np.float32)


def decided(scores, power_db=0.0, pfa=1e-2, integrate_s=0.0, block_windows=None, long_scores=None):
    """The events, and the decisions joined as arrays of (channels, cells, windows)."""
    channels = tuple((pol,) for pol in ("HH", "VV")[: len(scores)])
    extent = Extent(SENSORS["radar"], channels, WindowSpec().at(1000), *map(range, scores.shape[1:]))
    power_db, finder = np.broadcast_to(power_db, scores.shape), RunFinder()

    def place(area):
        return channels.index(area.channel), *area.within(extent.whole(area.channel))

    arrays = scores, power_db, np.full_like(scores, np.nan) if long_scores is None else long_scores
    source = SimpleNamespace(extent=extent, read=lambda area: AreaScores(*(array[place(area)] for array in arrays)))
    joined = {name: np.zeros(scores.shape) for name in ("threshold", "source", "detected", "integrated")}
    for block in score_blocks(source, integrate_s, block_windows):
        pools = clutter_pools(block, extent.sensor, extent.windows, MODEL_POOL)
        length = extent.windows.within(integrate_s)
        decisions = set_thresholds(block, pools, CELLS, pfa=pfa, length=length, model=MODEL_POOL)
        finder.add(decisions)
        for name, array in joined.items():
            array[place(decisions.area)] = getattr(decisions, name)
    return find_events(finder), SimpleNamespace(**joined)


def test_a_cell_and_its_guards_never_set_its_threshold():
    scores = clutter()
    before = decided(scores)[1].threshold
    scores[0, 5:8] += 0.3
    np.testing.assert_array_equal(decided(scores)[1].threshold[0, 6], before[0, 6])


@pytest.mark.parametrize("raised", [[3], [1, 6, 11], range(10)], ids=["one target", "three", "mostly land"])
def test_targets_and_land_move_no_threshold(raised):
    scores = clutter(cells=18)
    for cell in raised:
        scores[0, max(cell - 1, 0) : cell + 2] += 1
        scores[0, cell] += 7
    decisions = decided(scores)[1]
    assert (decisions.source == CELLS).all()
    np.testing.assert_allclose(decisions.threshold, EXACT, atol=0.15)


@pytest.mark.parametrize("dwell", [6, 60])
def test_a_boat_that_crosses_every_cell_does_not_hide_itself(dwell):
    scores = clutter()
    for cell in range(14):
        scores[0, cell, 50 + cell * dwell : 50 + (cell + 1) * dwell] += 9
    events, decisions = decided(scores, pfa=1e-3)
    np.testing.assert_allclose(decisions.threshold, stats.norm.isf(1e-3), atol=0.25)
    assert events[0].cells == range(0, 14)


def test_rain_and_clear_sea_each_set_their_own_threshold():
    in_rain = (np.arange(14) >= 7)[:, None]
    threshold = decided(clutter() + 2 * in_rain, power_db=6.0 * in_rain)[1].threshold[0, :, :1]
    np.testing.assert_allclose(threshold, EXACT + 2 * in_rain, atol=0.15)


def test_a_fault_that_every_cell_shares_raises_every_threshold():
    np.testing.assert_allclose(decided(clutter() + 10)[1].threshold, EXACT + 10, atol=0.15)


def test_thresholds_follow_a_changing_sea_and_are_set_on_the_averages():
    scores = clutter(windows=2048)
    scores[..., 1024:] -= 3
    threshold = decided(scores, integrate_s=2)[1].threshold[0]
    np.testing.assert_allclose(threshold[:, 0], EXACT / np.sqrt(13), atol=0.08)
    np.testing.assert_allclose(threshold[:, -1], EXACT / np.sqrt(13) - 3, atol=0.08)


def test_too_few_cells_fall_back_on_the_model():
    decisions = decided(clutter(cells=3) - 5)[1]
    assert (decisions.source == MODEL).all()
    np.testing.assert_allclose(decisions.threshold, EXACT, atol=0.06)


def test_events_join_across_time_cells_and_polarisations_and_rank_by_area():
    scores = clutter(channels=2)
    scores[0, 4, 100:200] += 8
    scores[1, 5, 190:230] += 8
    scores[0, 10, 700:703] += 30
    first, second, *others = decided(scores, pfa=1e-6)[0]
    assert (first.channel, first.cell, first.cells, first.windows) == (("HH",), 4, range(4, 6), range(100, 230))
    assert (second.cell, others) == (10, [])
    assert second.peak_score > first.peak_score


def test_a_strong_target_is_placed_by_power_where_its_spill_scores_alike():
    scores, power_db = clutter(), np.zeros((14, 1))
    scores[0, 4:7] += np.array([[16], [15], [16]])
    power_db[4:7, 0] = 24, 30, 24
    assert decided(scores, power_db)[0][0].cell == 5


def test_targets_whose_spill_touches_are_separate_events():
    scores = clutter(cells=18)
    scores[0, 1:10] += np.tile([[7], [12], [7]], (3, 1))
    events = decided(scores, pfa=1e-6)[0]
    assert sorted(event.cell for event in events if event.expected_false < 0.01) == [2, 5, 8]


def test_targets_in_nearly_every_cell_do_not_hide_each_other():
    scores = clutter()
    scores[0, :12] += 10
    assert decided(scores)[1].detected[0, :12].all()


def test_clutter_alone_gives_about_as_many_events_as_expected_false_says():
    scenes = (decided(clutter(seed=seed))[0] for seed in range(30))
    expected = np.array([event.expected_false for events in scenes for event in events])
    assert 10 <= np.sum(expected < 1) <= 45
    assert np.sum(expected < 0.01) <= 1


def test_a_boat_that_leaves_the_shore_has_an_event_of_its_own():
    scores = clutter()
    scores[0, :3] += 12
    for cell in range(3, 14):
        scores[0, cell, 20 * cell : 20 * cell + 40] += 9
    land, boat = decided(scores, pfa=1e-6)[0]
    assert (land.cells, boat.cells) == (range(0, 3), range(3, 14))


def test_thresholds_follow_a_sea_that_rises_through_an_hour():
    scores = clutter(cells=8, windows=28_125) + np.linspace(-6, -2, 28_125, dtype=np.float32)
    by_quarter = decided(scores)[1].detected[0, :, 1:].reshape(8, 4, -1).mean(axis=(0, 2))
    np.testing.assert_allclose(by_quarter, 1e-2, rtol=0.2)


def test_averages_run_across_blocks_of_time():
    scores = clutter(cells=2, windows=3000)
    expected = ndimage.uniform_filter1d(scores.astype(float), 13)
    np.testing.assert_allclose(decided(scores, integrate_s=2)[1].integrated[..., 6:-6], expected[..., 6:-6], atol=1e-6)


def test_bands_of_cells_change_no_threshold_and_no_event(monkeypatch):
    scores = clutter(cells=40, windows=300)
    scores[0, 18:22, 50:200] += 6
    whole = decided(scores)
    monkeypatch.setattr(cfar, "BAND_CELLS", 10)
    banded = decided(scores)
    np.testing.assert_array_equal(banded[1].threshold, whole[1].threshold)
    assert [(one.cells, one.windows) for one in banded[0]] == [(one.cells, one.windows) for one in whole[0]]


@pytest.mark.parametrize("seed", range(5))
def test_blocks_of_time_cut_no_event(monkeypatch, seed):
    """With too few cells every threshold is the model's, so blocks have nothing else to change."""
    scores = clutter(cells=3, windows=1000, channels=2, seed=seed) + 0.7
    scores[0, 1, 100:900] += 4
    whole = decided(scores, integrate_s=seed / 2)[0]
    monkeypatch.setattr("clutterlib.sensors.radar.sensor.THRESHOLD_BLOCK_S", 3.0)
    cut = decided(scores, integrate_s=seed / 2)[0]
    assert [(one.cells, one.windows) for one in cut] == [(one.cells, one.windows) for one in whole]
    assert [one.expected_false for one in cut] == pytest.approx([one.expected_false for one in whole])


def add_boat(scores, first_cell, first_window, dwell, cells=None, height=9):
    """A boat that is seen in three cells at once, and takes `dwell` windows over each. A negative one closes."""
    cell, window = np.indices(scores.shape[1:])
    on_trail = np.abs(cell - first_cell - (window - first_window) / dwell) <= 1.5
    scores[0, on_trail & (window >= first_window) & np.isin(cell, cells or cell)] += height


@pytest.mark.parametrize("seed", range(6))
def test_boats_at_any_speed_move_no_threshold_though_they_fill_much_of_the_scene(seed):
    rng = np.random.default_rng(seed)
    scores = clutter(cells=48, windows=400, seed=seed)
    for first_window in range(0, 400, 80):
        add_boat(scores, 0, first_window, dwell=rng.uniform(1, 6), height=rng.uniform(3.5, 12))
    add_boat(scores, 47, 0, dwell=-rng.uniform(8, 30))
    decisions = decided(scores)[1]
    assert (decisions.source == CELLS).all()
    np.testing.assert_allclose(decisions.threshold, EXACT, atol=0.3)


def test_spikes_stay_in_the_pool_however_many_cells_they_cover():
    scores = clutter(cells=40)
    for window in range(20, 1000, 50):
        scores[0, window % 28 : window % 28 + 12, window : window + 4] += 3
    assert decided(scores)[1].detected.mean() == pytest.approx(1e-2, rel=0.25)


def test_a_boat_is_judged_by_its_whole_trail():
    short, long = clutter(cells=60, windows=200), clutter(cells=60, windows=200)
    add_boat(short, 0, 10, dwell=2, cells=range(3), height=4)
    add_boat(long, 0, 10, dwell=2, height=4)
    assert decided(long)[0][0].expected_false < 0.05 * decided(short)[0][0].expected_false


@pytest.mark.parametrize("dwell", [2, 12, 40])
@pytest.mark.parametrize("float_cell", [2, 10])
def test_a_boat_that_reaches_or_passes_a_float_is_one_more_event(dwell, float_cell):
    scores = clutter(cells=20, windows=20 * dwell + 100)
    scores[0, float_cell - 1 : float_cell + 2] += np.array([[9], [12], [9]])
    add_boat(scores, 19, 20, dwell=-dwell)
    events = [event for event in decided(scores, pfa=1e-6)[0] if event.expected_false < 0.01]
    afloat, boat = sorted(events, key=lambda event: len(event.cells))
    assert afloat.cell == float_cell
    assert boat.cells.stop == 20


@pytest.mark.parametrize("dwell", [30, 60, 100])
def test_a_slow_boat_alone_is_one_event(dwell):
    scores = clutter(cells=24, windows=300)
    for first_cell in (4, 7):
        add_boat(scores, first_cell, 0, dwell)
    scores = np.minimum(scores, 9)
    assert len(decided(scores, pfa=1e-5)[0]) == 1


@pytest.mark.parametrize("windows", [1030, 1500, 2048, 2049])
def test_the_thresholds_of_a_whole_block_do_not_depend_on_what_follows(windows):
    scores = clutter(windows=2500)
    np.testing.assert_array_equal(
        decided(scores[..., :windows])[1].threshold[..., :1024], decided(scores)[1].threshold[..., :1024]
    )


def test_a_last_block_of_one_window_is_trained_on_the_time_before_it():
    decisions = decided(clutter(windows=1025))[1]
    assert (decisions.source == CELLS).all()
    np.testing.assert_allclose(decisions.threshold[..., -1], EXACT, atol=0.15)


def test_blocks_of_a_second_decide_from_the_past_and_hold_the_rate():
    """As a live stream would give them. No decision uses a score from over 3.5 s after its window began."""
    scores = clutter(cells=8, windows=1200)
    scores[0, 3, 900:] += 5
    options = {"integrate_s": 2, "block_windows": 8}
    events, decisions = decided(scores, **options)
    assert (events[0].cell, events[0].windows.stop) == (3, 1200)
    settled = 1000 - int((3.5 - 0.512) / 0.128)
    earlier = decided(scores[..., :1000], **options)[1]
    for name in ("threshold", "integrated"):
        np.testing.assert_array_equal(getattr(earlier, name)[..., :settled], getattr(decisions, name)[..., :settled])
    on_one_window = decided(clutter(cells=8, windows=1200), block_windows=8)[1]
    assert on_one_window.detected[..., 100:].mean() == pytest.approx(1e-2, rel=0.3)
