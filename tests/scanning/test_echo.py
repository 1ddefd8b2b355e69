import numpy as np
import pytest
from scipy import signal

import clutterlib
from benchmarks.echoes import real
from benchmarks.echoes.pings import BANDS, Water
from benchmarks.echoes.real import convincing
from benchmarks.echoes.tables import detected_of
from clutterlib.detectors.bundle import load_bundle
from clutterlib.scanning.choice import model_for
from clutterlib.training.echo_model import train_echo_model
from clutterlib.training.jobs.draft import starting_model

COMPLEX = BANDS["38 kHz, complex"]
PINGS = np.arange(100)
TAIL = np.exp(-np.arange(120) / 15)


def water_of(**options):
    return Water(*COMPLEX, **{"k_shape": 3} | options)


def found_in(water, **options):
    return sorted(convincing(clutterlib.scan(water.recording(**options))), key=lambda row: row["start_range_m"])


def realised(result):
    return result.summary["detections"] / result.summary["windows"]


@pytest.mark.parametrize(("band", "k_shape"), [*zip(BANDS, (0.5, 50, 1, 5, 0.5), strict=True)])
def test_the_rate_asked_is_given_in_any_band_and_clutter(band, k_shape):
    result = clutterlib.scan(Water(*BANDS[band], k_shape=k_shape, resolutions=600).recording(), pfa=1e-2)
    assert 0.007 < realised(result) < 0.014
    assert not convincing(result)
    assert result.summary["unscored"].startswith("transmit pulse")


@pytest.mark.parametrize("k_shape", [0.5, 50])
def test_files_of_one_ping_hold_the_rate(k_shape):
    waters = (water_of(pings=1, k_shape=k_shape, seed=seed) for seed in range(12))
    assert 0.005 < np.mean([realised(clutterlib.scan(water.recording(), pfa=1e-2)) for water in waters]) < 0.02


def test_scores_do_not_depend_on_the_gain():
    water = water_of(pings=20)
    raw, pulse = water.arrays()
    options = {"sample_rate": water.sample_rate, "carrier": water.carrier, "pulse": pulse}
    quiet, loud = (clutterlib.scan(clutterlib.from_array(raw * gain, **options)).scores for gain in (1e-9, 1e6))
    np.testing.assert_allclose(quiet["score"], loud["score"], atol=0.1)


@pytest.mark.parametrize(("pings", "scr_db"), [(1, 25), (2, 25), (100, 12), (100, 70)])
def test_an_object_in_every_ping_is_one_contact_at_its_sample(pings, scr_db):
    water = water_of(pings=pings)
    water.add(range(pings), 601, scr_db)
    result = clutterlib.scan(water.recording())
    (contact,) = convincing(result)
    sample_m = water.sound_speed / water.sample_rate / 2
    assert contact["start_range_m"] == pytest.approx(water.range_m(601), abs=sample_m / 2)
    assert contact["motion"] == ("fixed" if pings > 1 else None)
    assert result.events["range_m"][0].as_py() == pytest.approx(water.range_m(601), abs=sample_m)


def test_a_ping_of_10_ms_in_air():
    water = Water(5e3, 4e3, 48e3, 1e-3, 343, False, resolutions=40, pings=1, fall_db=10)
    water.add(0, 25, 25)
    assert [row["start_range_m"] for row in found_in(water)] == pytest.approx([water.range_m(25)], abs=0.005)


@pytest.mark.parametrize("depth", [800 + 0 * PINGS, 600 + 3 * PINGS, 800 + 15 * np.sin(PINGS / 2)], ids=range(3))
def test_the_seabed_is_one_fixed_contact_that_follows_its_depth(depth):
    water = water_of()
    water.add(PINGS, depth, 45, TAIL)
    result = clutterlib.scan(water.recording())
    (seabed,) = convincing(result)
    assert (seabed["motion"], seabed["plots"]) == ("fixed", 100)
    track = result.tracks.to_pandas().query(f"contact == {seabed['contact']}")
    assert np.median(np.abs(track.range_m - water.range_m(depth))) < water.range_m(6)


def test_a_fish_just_over_the_seabed_and_an_object_on_it_are_their_own_contacts():
    water = water_of()
    water.add(PINGS, 500, 45, np.append(3, np.arange(1, 700) ** -0.3))
    water.add(PINGS[20:60], 470, 24)
    water.add(PINGS[50:90], 800, 55)
    ranges_m = [row["start_range_m"] for row in found_in(water)]
    assert ranges_m == pytest.approx(water.range_m([470, 500, 800]), abs=0.2)


def test_crossing_objects_keep_their_speeds():
    water = water_of()
    water.add(PINGS, 300 + 4 * PINGS, 25)
    water.add(PINGS, 700 - 4 * PINGS, 25)
    speed_mps = water.range_m(400) / 50
    found = found_in(water, ping_rate=2)
    assert [row["range_rate_mps"] for row in found] == pytest.approx([speed_mps, -speed_mps], rel=0.05)


@pytest.mark.parametrize("pings", [1, 100])
def test_a_school_is_one_contact_of_its_length(pings):
    water = water_of(pings=pings, fall_db=10)
    water.add(range(pings), 400, 25, np.ones(200))
    (school,) = found_in(water)
    assert school["length_m"] == pytest.approx(water.range_m(200), rel=0.2)


def with_structure(seed, pings=100):
    water = water_of(seed=seed, pings=pings)
    for resolution in range(100, 1100, 90):
        water.scatterers[:, round(resolution * water.step)] += 30 * np.sqrt(water.level[round(resolution * water.step)])
    return water


@pytest.mark.parametrize(("pings", "gain"), [(100, 1), (100, 5), (1, 1)])
def test_a_reference_takes_out_fixed_structure_range_by_range(pings, gain):
    water = with_structure(1, pings)
    water.add(range(pings), 600, 25)
    water.scatterers *= gain * np.exp(2j)  # on another day the phase is another
    result = clutterlib.scan(water.recording(), reference=with_structure(2).recording())
    assert [row["start_range_m"] for row in convincing(result)] == pytest.approx([water.range_m(600)], abs=0.05)
    assert set(result.scores["threshold_source"].to_pylist()) == {"reference"}


def test_an_object_under_steady_structure_shows_when_that_is_taken_out():
    water = with_structure(1)
    water.add(PINGS[::5], 550, 28)  # the structure there has 30 dB
    detected, range_m = detected_of(clutterlib.scan(water.recording(), reference=with_structure(2).recording()))
    is_there = detected[:, np.abs(range_m - water.range_m(550)) < water.range_m(4)].any(axis=1)
    assert is_there[::5].mean() > 0.8
    assert np.delete(is_there, PINGS[::5]).mean() < 0.1


def test_a_reference_of_other_settings_is_refused_or_named():
    recording = water_of(pings=10).recording(first_range_m=0)
    with pytest.raises(clutterlib.RecordingError, match="has the band"):
        clutterlib.scan(recording, reference=Water(*BANDS["2 kHz"], pings=10).recording())
    with pytest.raises(clutterlib.RecordingError, match="starts at another range"):
        clutterlib.scan(recording, reference=water_of(pings=10).recording(first_range_m=5))
    short = water_of(pings=10, resolutions=600).recording()
    assert "not in the reference" in clutterlib.scan(recording, reference=short).summary["unscored"]


def test_channels_are_searched_alone_and_give_one_contact_an_object():
    waters = [water_of(seed=seed) for seed in range(2)]
    for water in waters:
        water.add(PINGS, 300, 25)
    waters[1].add(PINGS, 700, 25)
    (first, pulse), (second, _) = (water.arrays() for water in waters)
    options = {"sample_rate": COMPLEX[2], "carrier": [38e3, 70e3], "pulse": pulse, "sound_speed": COMPLEX[4]}
    result = clutterlib.scan(clutterlib.from_array(np.stack([first, 1e-3 * second]), **options))
    ranges_m = sorted(row["start_range_m"] for row in convincing(result))
    assert ranges_m == pytest.approx(waters[0].range_m([300, 700]), abs=0.05)


def test_the_model_follows_the_kind_and_band(scene_file):
    def chosen(carrier, bandwidth, rate=1e5, speed=1500.0, resolutions=1200):
        return model_for(Water(carrier, bandwidth, rate, 0.01, speed, False, resolutions, pings=1).recording())

    assert model_for(clutterlib.open(scene_file)) == "radar"
    assert chosen(13e3, 14e3) == "sonar"
    others = chosen(30e3, 14e3), chosen(20e3, 38e3), chosen(13e3, 14e3, speed=343), chosen(13e3, 14e3, resolutions=300)
    assert set(others) == {"echo"}


def test_training_gives_a_model_whose_scores_are_rarities(tmp_path):
    train_echo_model(str(tmp_path), places=12, calibration_places=8)
    assert load_bundle(tmp_path).manifest.records is None
    scores = clutterlib.scan(water_of().recording(), model=tmp_path).scores["score"].to_numpy()
    assert np.mean(scores > np.log(10)) == pytest.approx(0.1, abs=0.05)


@pytest.fixture(scope="module")
def sonar_samples(samples):
    return samples.parent / "sonar"


@pytest.mark.parametrize("band_hz", real.BANDS_HZ.values(), ids=real.BANDS_HZ)
def test_the_real_cork_is_found_and_the_empty_table_is_not(sonar_samples, band_hz):
    table = real.Turntable(band_hz)
    with_cork, without = table.scan(table.cork), table.scan(table.other)
    assert real.cork_share(*table.detected(with_cork)) >= 0.95
    (cork,) = convincing(with_cork)
    assert real.CORK[0] < 2 * cork["start_range_m"] / table.speed * table.rate < real.CORK[1]
    assert realised(without) <= 0.03
    assert not convincing(without)


def test_the_real_sphere_and_its_seabed(sonar_samples):
    result = clutterlib.scan(clutterlib.open(sonar_samples / "ek80-sphere.npz"))
    found = result.contacts.to_pandas().query("expected_false < 0.01")
    assert sum(abs(found.start_range_m - 5.79) < 0.01) == sum(abs(found.start_range_m - 5.79) < 1) == 1
    assert found[found.start_range_m > 11].motion.tolist() == ["fixed"]
    assert min(result.scores["range_m"].to_pylist()) > 2.4


def test_the_real_fish_and_their_seabed(sonar_samples):
    result = clutterlib.scan(clutterlib.open(sonar_samples / "ek80-fish.npz"))
    found = result.contacts.to_pandas().query("expected_false < 0.01")
    assert found[found.start_range_m.between(15, 34)].length_m.sum() > 8
    (seabed,) = found[found.start_range_m.between(34, 60)].itertuples()
    assert (seabed.motion, round(seabed.start_range_m, 1)) == ("fixed", 51.4)
    assert max(result.events["range_m"].to_pylist()) < 70


def test_a_narrow_channel_shares_the_gates_or_is_named():
    def recording_of(*bandwidths):
        waters = [Water(70e3, hz, 64e3, 2e-3, 1500, True, round(hz / 10), pings=20) for hz in bandwidths]
        for water in waters:
            water.add(range(20), water.resolutions / 2, 30)
        raws, pulses = zip(*(water.arrays() for water in waters), strict=True)
        return clutterlib.from_array(np.array(raws), pulse=np.array(pulses), sample_rate=64e3, carrier=70e3)

    for bandwidths, scanned in (((5e3, 40e3), ["ch0", "ch1"]), ((1e3, 40e3), ["ch1"])):
        result = clutterlib.scan(recording_of(*bandwidths))
        assert result.summary["pols"] == scanned
        assert any("ch0" in note for note in result.summary["notes"]) == (len(scanned) == 1)
        assert [row["start_range_m"] for row in convincing(result)] == pytest.approx([37.5], abs=0.03)


def test_training_does_not_start_from_it():
    with pytest.raises(clutterlib.UsageError, match="for any band"):
        starting_model("echo")


def test_a_seabed_with_a_long_tail_is_found_where_it_is_deeper_than_in_most_pings():
    water = water_of(pings=40, resolutions=3000, fall_db=0)
    water.add(range(40), 1500 + 10 * np.arange(40), 55, np.exp(-np.arange(1200) / 160))
    (seabed,) = found_in(water)
    assert seabed["motion"] == "fixed"
    assert seabed["plots"] >= 36


def test_a_faint_moving_object_does_not_set_its_own_threshold():
    water = water_of(k_shape=50, resolutions=600)
    water.add(PINGS, 300 + PINGS / 2, 11)
    assert [row["motion"] for row in found_in(water)] == ["moving"]


@pytest.mark.parametrize(("stretch", "far_gain"), [(1.005, 1), (1, 2)], ids=["sound speed", "noise"])
def test_a_reference_of_another_day_gives_no_contact(stretch, far_gain):
    water = water_of(seed=1)
    water.scatterers[:, water.samples // 2 :] *= far_gain
    for resolution in range(100, 1100, 90):
        sample = round(resolution * water.step * stretch)
        water.scatterers[:, sample] += 30 * np.sqrt(water.level[sample])
    assert not convincing(clutterlib.scan(water.recording(), reference=with_structure(2).recording()))


def test_an_offset_makes_no_echo_at_the_end_of_a_raw_ping():
    water = water_of()
    raw, pulse = water.arrays()
    recording = clutterlib.from_array(raw + 100 * raw[:, -50:].std(), sample_rate=16e3, carrier=38e3, pulse=pulse)
    assert not convincing(clutterlib.scan(recording))


def test_a_codes_sidelobes_are_no_contacts():
    water = water_of(pings=30)
    water.sweep = np.repeat(2.0 * signal.max_len_seq(7)[0] - 1, 2).astype(complex)
    water.add(range(30), 800, 55)
    assert len(found_in(water)) == 1


def test_pings_stored_as_columns_are_refused():
    raw, pulse = water_of(pings=20).arrays()
    with pytest.raises(clutterlib.RecordingError, match="ranspose"):
        clutterlib.scan(clutterlib.from_array(raw.T, sample_rate=16e3, carrier=38e3, pulse=pulse))
