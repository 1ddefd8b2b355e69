"""Contacts from I/Q, on a sea that shares no code with the product's simulator."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from geographiclib.geodesic import Geodesic

import clutterlib
from benchmarks.other_sea import CARRIER, PRF, SEA_POWER, WAVELENGTH_M, calm_sea, echo_at, sea, surge
from benchmarks.samples import as_cells
from clutterlib.sensors.recording import Position, Zone
from clutterlib.storage.schemas import CONTACTS, PLOTS, TRACKS
from clutterlib.tracking.chains import Chain
from clutterlib.tracking.contacts import link

CELL_M = 7.5
ROW = {"recording": "a", "kind": "radar", "prf_hz": 1000.0, "carrier_hz": CARRIER, "window_s": 0.512, "hop_s": 0.128}
ROW |= {"first_cell": 0, "first_window": 0, "assumed": [], "start_utc": None}


def scan(iq, *, has_range=True, carrier=CARRIER, **options):
    recording = clutterlib.from_array(iq, prf=PRF, carrier=carrier)
    return clutterlib.scan(
        replace(recording, range_m=CELL_M * np.arange(iq.shape[1]) if has_range else None), **options
    )


def found(result):
    """From the nearest at its start."""
    rows = [row for row in result.contacts.to_pylist() if row["expected_false"] < 0.01]
    return sorted(rows, key=lambda row: track_of(result, row).cell.iloc[0])


def track_of(result, contact):
    tracks = result.tracks.to_pandas()
    return tracks[tracks.contact == contact["contact"]]


@pytest.fixture(scope="module")
def passing():
    """A pier, a buoy that fades for 10 s, a boat that passes the buoy, and a boat whose Doppler aliases."""
    iq, t = sea(1, 36, 64)
    iq += echo_at(0 * t + 15, 20, 64)
    iq += echo_at(150 + surge(t, 0.4, 6), 0, 64) * (np.abs(t - 26) > 5)[:, None]
    iq += echo_at(110 + 3 * t + surge(t, 0.1, 3), 5, 64)
    return iq + echo_at(465 - 12 * t + surge(t, 0.1, 2), 5, 64) * (t < 19)[:, None]


def test_each_object_is_one_contact_with_its_own_motion_and_track(passing):
    result = scan(passing)
    assert (result.contacts.schema, result.tracks.schema, result.plots.schema) == (CONTACTS, TRACKS, PLOTS)
    pier, slow, buoy, fast = contacts = found(result)
    assert [row["motion"] for row in contacts] == ["fixed", "moving", "floating", "moving"]
    assert [row["range_rate_mps"] for row in contacts] == pytest.approx([0, 3, 0, -12], abs=0.15)
    assert [row["scr_db"] for row in contacts] == pytest.approx([20, 5, 0, 5], abs=4)
    assert [row["duration_s"] for row in contacts] == pytest.approx([36, 36, 36, 19], abs=2.5)
    for contact, start_m, rate_mps in ((pier, 15, 0), (slow, 110, 3), (buoy, 150, 0), (fast, 465, -12)):
        track = track_of(result, contact)
        assert np.abs(track.range_m - start_m - rate_mps * track.time_s).max() < CELL_M
        assert np.diff(track.time_s) == pytest.approx(1.024, abs=0.5)
        seen = track.dropna(subset="plot")
        assert result.plots["time_s"].to_numpy()[seen["plot"].astype(int)] == pytest.approx(seen.time_s)
    assert track_of(result, buoy).score.isna().sum() >= 6


def test_swapped_i_and_q_change_no_range_rate(passing):
    rates = [row["range_rate_mps"] for row in found(scan(passing.conj()))]
    assert rates == pytest.approx([0, 3, 0, -12], abs=0.15)


def test_without_a_range_axis_an_aliased_speed_is_not_known(passing):
    contacts = found(scan(passing, has_range=False))
    assert [row["motion"] for row in contacts] == ["fixed", "moving", "floating", "moving"]
    assert [row["range_rate_mps"] for row in contacts] == [0, pytest.approx(3, abs=0.15), 0, None]
    assert {row[key] for row in contacts for key in ("start_range_m", "length_m", "start_utc", "latitude")} == {None}


def test_neither_the_rate_nor_the_integration_changes_a_contact():
    iq, t = sea(2, 20, 12)
    iq += echo_at(45 + surge(t, 0.4, 6), -8, 12)
    usual, other = scan(iq), scan(iq, pfa=1e-6, integrate=0)
    assert len(found(usual)) == 1
    assert (other.contacts, other.tracks) == (usual.contacts, usual.tracks)


def test_a_ship_with_sidelobes_is_one_contact_and_a_boat_among_them_is_another():
    iq, t = sea(3, 30, 72)
    for index, part_m in enumerate(np.linspace(0, 60, 6)):
        range_m = 200 + part_m + 2 * t + surge(t + index, 0.03, 8)
        away = np.arange(72) - range_m[:, None] / CELL_M
        sidelobes = (
            0.01 * np.sin(2 * away) * (np.abs(away) < 16) * np.exp(-4j * np.pi * range_m / WAVELENGTH_M)[:, None]
        )
        iq += echo_at(range_m, 35, 72) + np.sqrt(SEA_POWER) * 10 ** (35 / 20) * sidelobes
    iq += echo_at(160 - 1.5 * t + surge(t, 0.1, 3), 5, 72)
    boat, ship = found(scan(iq))
    assert (boat["range_rate_mps"], ship["range_rate_mps"]) == pytest.approx((-1.5, 2), abs=0.15)
    assert (ship["start_range_m"], ship["length_m"]) == pytest.approx((231, 60), abs=10)


def ship(t, cells, start_m, speed_mps):
    return sum(
        echo_at(start_m + part_m + speed_mps * t + surge(t + part_m, 0.03, 8), 30, cells) for part_m in range(0, 91, 10)
    )


def test_a_boat_is_followed_through_a_ship_and_a_wake_on_it_is_no_contact():
    iq, t = sea(9, 24, 48)
    wake = echo_at(115 + 2 * t, 12, 48) * np.exp(2j * np.pi * 300 * t)[:, None]
    boat, hull = found(scan(iq + ship(t, 48, 100, 2) + wake + echo_at(110 + 5 * t + surge(t, 0.1, 3), 8, 48)))
    assert (boat["range_rate_mps"], hull["range_rate_mps"]) == pytest.approx((5, 2), abs=0.15)
    assert (boat["duration_s"], hull["length_m"]) == (pytest.approx(24, abs=3), pytest.approx(90, abs=12))


def test_a_boat_whose_sidelobes_fill_every_cell_is_still_one_contact():
    iq, t = sea(11, 20, 14)
    range_m = 30 + 2 * t + surge(t, 0.1, 3)
    phase = np.exp(-4j * np.pi * range_m / WAVELENGTH_M)[:, None]
    (boat,) = found(scan(iq + echo_at(range_m, 35, 14) + 8 * phase * np.cos(2 * np.arange(14))))
    assert (boat["range_rate_mps"], boat["duration_s"]) == pytest.approx((2, 20), rel=0.05)


@pytest.mark.parametrize("cells", [1, 2, 4])
def test_a_boat_that_passes_through_a_few_cells_has_its_dopplers_speed(cells):
    iq, t = sea(12, 30, cells)
    (boat,) = found(scan(iq + echo_at(-40 + 3 * t + surge(t, 0.05, 3), 10, cells)))
    assert (boat["motion"], boat["range_rate_mps"]) == ("moving", pytest.approx(3, abs=0.2))


@pytest.mark.parametrize("cell", [0, 5])
def test_a_line_that_goes_nowhere_is_not_moving(cell):
    iq, t = sea(13, 24, 12)
    (pump,) = found(scan(iq + echo_at(0 * t + CELL_M * cell, 0, 12) * np.exp(2j * np.pi * 190 * t)[:, None]))
    assert (pump["motion"], pump["range_rate_mps"]) == ("floating", 0)


def test_a_boat_that_crosses_a_mask_stays_one_contact():
    iq, t = sea(14, 40, 20)
    recording = clutterlib.from_array(iq + echo_at(50 + 5 * t, 8, 20, cell_m=15), prf=PRF, carrier=CARRIER)
    (boat,) = found(clutterlib.scan(replace(recording, range_m=15.0 * np.arange(20), masks=(Zone((120, 180), None),))))
    assert (boat["range_rate_mps"], boat["duration_s"]) == pytest.approx((5, 40), rel=0.05)


def test_a_float_that_no_event_shows_is_found_over_a_minute():
    iq, t = sea(4, 90, 12)
    iq += echo_at(45 + surge(t, 0.4, 6), -29, 12)
    result = scan(iq)
    (contact,) = found(result)
    assert (contact["cell"], contact["motion"]) == (6, "floating")
    assert min(result.events["expected_false"].to_pylist(), default=1) > 0.01


def test_a_buoy_close_to_a_pier_is_a_contact_of_its_own():
    iq, t = sea(10, 30, 16)
    iq += echo_at(0 * t + 45, 10, 16) + echo_at(60 + surge(t, 0.5, 6), 10, 16)
    assert [(row["cell"], row["motion"]) for row in found(scan(iq))] == [(6, "fixed"), (8, "floating")]


def test_floats_that_bob_alike_stay_apart():
    iq, t = sea(5, 16, 48)
    iq += sum(echo_at(CELL_M * cell + surge(t, 0.4, 6), 3, 48) for cell in range(4, 44, 4))
    assert [row["cell"] for row in found(scan(iq))] == list(range(4, 44, 4))


def test_a_reference_of_a_milder_sea_makes_no_contacts_of_a_real_one(real):
    reference = clutterlib.from_array(sea(2, 30, 8)[0], prf=PRF, carrier=CARRIER)
    assert not found(scan(as_cells(real("ipix-30-cell14"), 6).T, reference=reference))


def test_a_calm_sea_at_a_low_carrier_is_no_contact_when_the_carrier_is_assumed():
    assert not found(scan(calm_sea(6, 30, 3, centre_hz=-9, width_hz=3), carrier=None))


def test_an_antenna_that_turns_away_ends_a_contact():
    iq, t = sea(7, 24, 12)
    iq += echo_at(45 + surge(t, 0.4, 6), 0, 12)
    recording = clutterlib.from_array(iq, prf=PRF, carrier=CARRIER)
    result = clutterlib.scan(replace(recording, read_azimuth=lambda pulses: np.where(t < 12, 359.0, 40.0)[pulses]))
    assert sorted(row["azimuth_deg"] for row in found(result)) == pytest.approx([40, 359])


@pytest.mark.parametrize(("latitude", "longitude", "azimuth_deg"), [(44.6, -63.4, 128.9), (-77.5, 179.95, 80)])
def test_positions_are_geographiclibs(tmp_path, latitude, longitude, azimuth_deg):
    iq, t = sea(8, 12, 12)
    np.save(tmp_path / "a.npy", iq + echo_at(20 + 4 * t, 5, 12))
    (site := tmp_path / "site.yaml").write_text(
        f"prf: 1000\ncarrier: {CARRIER}\nrange: {{first_m: 20000, step_m: 7.5}}\nazimuth_deg: {azimuth_deg}\n"
        f"position: {{latitude: {latitude}, longitude: {longitude}}}\nstart: 2027-01-02T03:04:05Z\n"
    )
    result = clutterlib.scan(clutterlib.open(tmp_path / "a.npy", radar=site))
    (contact,) = found(result)
    for row in track_of(result, contact).itertuples():
        way = Geodesic.WGS84.Inverse(latitude, longitude, row.latitude, row.longitude)
        assert (way["s12"], way["azi1"]) == pytest.approx((row.range_m, azimuth_deg), abs=1e-3)
        assert complex(row.north_m, row.east_m) == pytest.approx(row.range_m * np.exp(1j * np.radians(azimuth_deg)))
        assert row.utc == datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC) + timedelta(seconds=row.time_s)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_plots_give_tracks_that_lie_within_their_recordings(seed):
    """Crowds of bold plots, with any of their measurements missing."""
    rng = np.random.default_rng(seed)
    cells, looks, count = rng.choice([1, 3, 40]), rng.choice([1, 2, 30]), rng.choice([1, 5, 150])
    row = ROW | {"cells": cells, "last_cell": cells - 1, "looks": cells * looks, "cell_m": rng.choice([None, 0.5, 30])}
    row |= {"pulses": 1024 * looks + 384, "last_window": 8 * looks - 1}

    def sometimes(values):
        return np.where(rng.random(count) < rng.choice([0, 0.5, 1]), np.nan, values)

    cell = rng.uniform(0, cells - 1, count)
    plots = {
        "time_s": 0.704 + 1.024 * np.sort(rng.integers(looks, size=count)),
        "cell": cell,
        "width_cells": rng.geometric(0.5, count),
        "near_skirt_cell": cell - 1,
        "far_skirt_cell": cell + 1,
        "range_m": cell * (row["cell_m"] or np.nan),
        "azimuth_deg": np.full(count, rng.choice([np.nan, 10])),
        "doppler_hz": rng.normal(0, rng.choice([0, 200]), count),
        "doppler_spread_hz": sometimes(rng.random(count)),
        "score": rng.random(count),
        "strength": 1.9 + rng.exponential(rng.choice([2, 20]), count),
        "scr_db": sometimes(rng.normal(0, 10, count)),
        "is_second_line": rng.random(count) < rng.random(),
        "may_be_sea": rng.random(count) < 0.1,
    }
    contacts, tracks = link(Chain([row, row]), lambda _: [pa.table(plots)], Position(0, 0))
    contacts, tracks = contacts.to_pandas(), tracks.to_pandas()
    assert set(tracks.contact) == set(contacts.contact)
    assert contacts.expected_false.between(0, 1).all()
    assert (contacts.duration_s > 0).all()
    assert tracks.time_s.between(0, row["pulses"] / 1000).all()
    assert ((tracks.first_cell >= 0) & tracks.cell.between(tracks.first_cell, tracks.last_cell)).all()
    assert (tracks.last_cell < cells).all()
