import unicodedata
from dataclasses import replace

import numpy as np
import pytest

import clutterlib
from clutterlib import UsageError
from clutterlib.readers.marks import read_marks
from clutterlib.sensors.truth import published_truth
from clutterlib.training.splits import window_classes

HEADER = "recording,cell,start_s,end_s,label,mark,marks_version\n"
CLEAN = HEADER + (
    '"Förde, 1.npy",3,0,10.24,clutter,1,1\n'
    '"Förde, 1.npy",8,1.024,5.376,target,2,1\n'
    '"Förde, 1.npy",9,5.376,60.7,target,2,1\n'
    '"Förde, 1.npy",12,20.48,30.72,unsure,3,1\n'
)
ROW = '"Förde, 1.npy",'
RECORDING = clutterlib.from_array(np.broadcast_to(1j, (60_000, 14)), prf=1000, name="Förde, 1.npy")


@pytest.fixture
def read(tmp_path_factory):
    def read(content, recording=RECORDING):
        file = tmp_path_factory.mktemp("marks") / "m.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_marks(file).among([recording.name])[0].truth_of(recording)

    return read


def grid(truth):
    """A row for each cell and a letter for each second: target, clutter, or neither."""
    return ["".join(".ct"[kind + 1] for kind in row) for row in window_classes(truth, 14, np.arange(60.0), 1.0)]


def test_only_what_is_marked_has_a_class_whatever_truth_the_file_holds(read):
    rows = grid(read(CLEAN, replace(RECORDING, truth=published_truth("19931109_202217_starea.cdf", 14, 60.0))))
    marked = {3: "c" * 10 + "." * 50, 8: "..ttt" + "." * 55, 9: "." * 6 + "t" * 54}
    assert rows == [marked.get(cell, "." * 60) for cell in range(14)]


def test_targets_alone_make_no_clutter(read):
    assert set("".join(grid(read(f"{HEADER}{ROW}3,0,60,target,1,1")))) == {"t", "."}


@pytest.mark.parametrize("label", ["target", "unsure"])
def test_what_crosses_a_clutter_mark_leaves_neither_class_there(read, label):
    boat = "".join(f"{ROW}{cell},{10 * cell},{10 * cell + 10},{label},2,1\n" for cell in range(6))
    rows = grid(read(f"{HEADER}{ROW}3,0,60,clutter,1,1\n{boat}"))
    assert rows[3] == "c" * 20 + "." * 30 + "c" * 10
    assert rows[2][20:30] == ("t" if label == "target" else ".") * 10


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace(".", ",").replace("; 1,npy", ", 1.npy").encode("cp1252"),
        CLEAN.replace(",2,1", ",2.00,1.00").upper(),
        CLEAN.replace(",3,1", ",3,"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN + HEADER + "elsewhere.npy,99,0,999,clutter,1,1\n",
    ],
)
def test_marks_that_were_saved_again_or_joined_read_the_same(read, saved):
    assert read(saved) == read(CLEAN)


def test_a_decimal_comma_is_known_from_the_other_times_of_a_long_recording(read):
    long = clutterlib.from_array(np.broadcast_to(1j, (2_000_000, 2)), prf=1000, name="a.npy")
    saved = HEADER.replace(",", ";") + "a.npy;0;1,024;10,24;clutter;1;1"
    assert read(saved, long).labels[0].start_s == 1.024


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER, "no marks"),
        ("recording,label,shape,marks_version\na.npy,wake,ring,2", "row 2: it has format version '2'.*Upgrade"),
        (CLEAN.replace("1.npy", "2.npy"), "marks none of these recordings.*nearest is Förde, 1.npy"),
        (CLEAN.replace("end_s", "stop"), "no column is named end_s"),
        (CLEAN.replace("60.7", "70"), "row 4.*lies outside.*--prf"),
        (CLEAN.replace("60.7", "nan"), "row 4.*lies outside"),
        (CLEAN.replace("60.7", "2"), "row 4.*not after its start"),
        (CLEAN.replace(",12,", ",14,"), "row 5.*no cell 14"),
        (CLEAN.replace("unsure", "boat"), "row 5.*Write target, clutter, unsure"),
        (CLEAN + ",3,0,1,target,4,1", "row 6: its recording is empty"),
        (CLEAN.replace(",12,", ",,"), "row 5: its cell is empty"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


def test_an_ordinary_labels_file_is_not_one_of_marks(scene_file):
    assert read_marks(scene_file.with_suffix(".truth.csv")) is None
