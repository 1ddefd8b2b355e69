from dataclasses import replace

import numpy as np
import pytest

import clutterlib
from clutterlib import UsageError
from clutterlib.readers.labels import read_labels
from clutterlib.sensors.truth import published_truth
from clutterlib.training.splits import window_classes

HEADER = "recording,cell,start_s,end_s,label\n"
CLEAN = HEADER + "Förde.npy,3,10.5,20.25,target\nFörde.npy,,50,,ignore\nlone.npy,,,,clutter\n"
RECORDINGS = [
    clutterlib.from_array(np.broadcast_to(1j, (pulses, cells)), prf=1000, name=name)
    for name, pulses, cells in (("Förde.npy", 60_000, 14), ("lone.npy", 30_500, 1), ("long.npy", 2_000_000, 2224))
]


@pytest.fixture
def read(tmp_path):
    def read(content, recordings=RECORDINGS):
        (tmp_path / "l.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(tmp_path / "l.csv", recordings)

    return read


def grid(truth):
    """A row for each cell and a letter for each second: target, clutter, or neither."""
    return ["".join(".ct"[kind + 1] for kind in row) for row in window_classes(truth, 14, np.arange(60.0), 1.0)]


def facts(truths):
    return {name: [(x.cell, x.start_s, x.end_s, x.label) for x in truth.labels] for name, truth in truths.items()}


def test_the_rest_is_clutter_but_for_the_cells_beside_a_target(read):
    rows = grid(read(CLEAN)["Förde.npy"])
    assert rows[3] == "c" * 10 + "." + "t" * 9 + "." + "c" * 29 + "." * 10
    assert rows[2] == rows[4] == rows[3].replace("t", ".")
    assert rows[1] == "c" * 50 + "." * 10


def test_once_clutter_is_named_the_rest_is_left_out(read):
    rows = grid(
        read(HEADER + "Förde.npy,3,,,target\nFörde.npy,4,0,9.5,clutter\nFörde.npy,4,9.5,20,clutter")["Förde.npy"]
    )
    assert (rows[3], rows[4], rows[0]) == ("t" * 60, "c" * 20 + "." * 40, "." * 60)


def test_a_target_stands_out_from_clutter_in_all_cells_and_published_secondary_cells_stay_out(read):
    ipix = replace(RECORDINGS[0], truth=published_truth("19931109_202217_starea.cdf", 14, 60.0))
    rows = grid(read(HEADER + "Förde.npy,,,,clutter\nFörde.npy,6,,,target", [ipix])["Förde.npy"])
    assert "".join(row[0] for row in rows) == "ccccc.t..ccccc"


@pytest.mark.parametrize(("row", "expected"), [("5,1,2,ignore", "ccccc.t..ccccc"), ("1,,,target", ".t.cc....ccccc")])
def test_a_files_known_target_never_becomes_clutter_unasked(read, row, expected):
    ipix = replace(RECORDINGS[0], truth=published_truth("19931109_202217_starea.cdf", 14, 60.0))
    assert "".join(row[30] for row in grid(read(f"{HEADER}Förde.npy,{row}", [ipix])["Förde.npy"])) == expected


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
        CLEAN.replace("10.5,20.25", '"10,5","20,25"'),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        "Sea trial, day 2,,,\n,,,,\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",3,", ",3.0,").replace("start_s", "Start (s)").replace("\n", ",,\n"),
        "".join(f"{line},note\n" for line in CLEAN.splitlines()),
        CLEAN.replace("lone.npy,,,", "lone.npy,,0,31"),
    ],
)
def test_labels_as_a_spreadsheet_saves_them_read_the_same(read, saved):
    assert facts(read(saved)) == facts(read(CLEAN))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("lnoe.npy,,,,target", "no recording is named 'lnoe.npy'; the nearest is lone.npy"),
        (",,,,target", "no recording is named ''"),
        ("Förde.npy,14,,,target", "no cell 14"),
        ("Förde.npy,-1,,,target", "no cell -1"),
        ("Förde.npy,2.5,,,target", "no cell 2.5"),
        ("Förde.npy,7,50,62,target", "lies outside"),
        ("Förde.npy,7,nan,,target", "lies outside"),
        ("Förde.npy,7,20,10,target", "not after its start"),
        ("Förde.npy,7,0:10,,target", "not a number"),
        ("Förde.npy,7,1,5,2,5,target", "decimal commas in quotes"),
        ('long.npy,,"1,500",,target', "seconds or thousands"),
        ('long.npy,"1,000",,,target', "may mean 1 or 1000"),
        ("Förde.npy,7,,,boat", "'boat' is unknown"),
        ("Förde.npy,3,20,30,clutter", "row 2 contradicts"),
        ("lone.npy,0,5,6,target", "contradicts l.csv row 4"),
    ],
)
def test_a_wrong_row_is_named(read, row, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        read(CLEAN + row)
    assert "l.csv row 5" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        (b"PK\x03\x04\x00\x81\xff" * 9, "no header"),
        (HEADER, "no labels"),
        (CLEAN.replace("end_s", "stop"), "rename stop"),
    ],
)
def test_what_is_not_a_table_of_labels_is_refused(read, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


def test_a_simulated_truth_table_reads_as_the_truth_inside_its_file(scene_file):
    recording = clutterlib.open(scene_file)
    assert grid(read_labels(scene_file.with_suffix(".truth.csv"), [recording])["scene.cdf"]) == grid(recording.truth)
