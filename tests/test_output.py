import json

import pytest

import clutterlib
from clutterlib import UsageError, output
from clutterlib.output import TABLES, ScanFolder, file_stem
from tests.helpers import noise, recording_of


def description(sha256="a", **settings):
    return {"model": {"name": "radar", "sha256": sha256}, "settings": {"pfa": 1e-3, "prf": 1000} | settings}


@pytest.fixture(scope="module")
def result():
    return clutterlib.scan(recording_of(noise(0, 2000), name="a.npy"))


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "a.npy").touch()
    return {"a.npy": tmp_path / "a.npy"}


def commit(folder, result, inputs):
    folder.commit(result.summary | {"path": str(inputs["a.npy"])}, {name: getattr(result, name) for name in TABLES})


@pytest.fixture
def folder(tmp_path, result, inputs):
    folder = ScanFolder(tmp_path / "out")
    folder.begin(description())
    commit(folder, result, inputs)
    return folder


@pytest.mark.parametrize("name", ["report.html", "scan.json", "scores", "events", "recordings", "excerpts", "pages"])
def test_anothers_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"mine": true}')
    with pytest.raises(UsageError, match="no scan wrote it"):
        ScanFolder(tmp_path).check(description(), {})


def test_a_report_that_the_user_replaced_is_kept(folder, inputs):
    (folder.path / "report.html").write_text("my notes")
    with pytest.raises(UsageError, match="no scan wrote it"):
        folder.check(description(), inputs)


@pytest.mark.parametrize(
    ("other", "named"), [(description("b"), "model"), (description(prf=2000), "prf"), (description(pfa=0.1), "pfa")]
)
def test_unlike_results_are_not_mixed(folder, inputs, other, named):
    with pytest.raises(UsageError, match=f"another {named}"):
        folder.check(other, inputs)


def test_a_pulse_rate_that_was_missing_may_be_added(folder, inputs):
    folder.begin(description(prf=None))
    folder.check(description(prf=2000), inputs)
    folder.begin(description(prf=2000))
    assert folder.has_results("a.npy")


def test_another_file_of_the_same_name_does_not_replace_results(folder, tmp_path):
    (tmp_path / "other.npy").touch()
    with pytest.raises(UsageError, match="another file with this name"):
        folder.check(description(), {"a.npy": tmp_path / "other.npy"})


def test_a_recording_cut_short_is_not_committed(folder, result, inputs, monkeypatch):
    def fill_the_disk(path, content):
        if path.parent.name == "excerpts":
            raise OSError("full")
        path.write_bytes(content)

    monkeypatch.setattr(output, "publish", fill_the_disk)
    with pytest.raises(OSError, match="full"):
        commit(folder, result, inputs)
    assert folder.recordings() == []


def test_a_later_format_is_refused(folder):
    (folder.path / "scan.json").write_text(json.dumps(folder.manifest() | {"format_version": 2}))
    with pytest.raises(UsageError, match="Upgrade"):
        folder.manifest()


def test_names_on_disk_are_distinct_and_plain():
    stems = [file_stem(name) for name in ("a/b.npy", "a_b.npy", "A_B.npy", "../..", "_海.npy", "x" * 999)]
    assert len({stem.lower() for stem in stems}) == 6
    assert all(stem[0].isalnum() and stem.replace("-", "").isalnum() and len(stem) < 80 for stem in stems)
