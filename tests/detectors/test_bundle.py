import json
import shutil

import pytest

from clutterlib import UsageError
from clutterlib.detectors.bundle import MANIFEST, SHIPPED, WEIGHTS, load_bundle
from clutterlib.training.jobs.files import read_job
from clutterlib.training.jobs.job import Job
from tests.helpers import JOBS


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "radar", tmp_path / "mine")


def edit(folder, **fields):
    (folder / MANIFEST).write_text(json.dumps(json.loads((folder / MANIFEST).read_text()) | fields))


def flip_a_bit(folder):
    content = bytearray((folder / WEIGHTS).read_bytes())
    content[-5000] ^= 1
    (folder / WEIGHTS).write_bytes(content)


def test_the_shipped_model_is_small_and_came_from_the_default_job(bundle):
    assert sum(file.stat().st_size for file in (SHIPPED / "radar").iterdir()) < 2e6
    job = read_job(JOBS / "default-model.yaml").job()
    assert Job.model_validate(bundle.manifest.job).as_trained() == job.as_trained()  # later keys have their defaults


def test_a_copy_has_the_same_hash_whatever_its_line_ends(folder, bundle):
    (folder / MANIFEST).write_bytes(b"\xef\xbb\xbf" + (folder / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert load_bundle(folder).sha256 == bundle.sha256


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "checksum"),
        (lambda folder: (folder / WEIGHTS).write_bytes(b""), "checksum"),
        (lambda folder: (folder / WEIGHTS).unlink(), WEIGHTS),
        (lambda folder: (folder / MANIFEST).unlink(), "not a model"),
        (lambda folder: (folder / MANIFEST).write_text("{"), "not JSON"),
        (lambda folder: (folder / MANIFEST).write_text("[]"), "damaged"),
        (lambda folder: edit(folder, format_version=2), "Upgrade"),
        (lambda folder: edit(folder, detector="os.system"), "Install the package"),
        (lambda folder: edit(folder, window={"length_s": 1e9}), "window"),
        (
            lambda folder: edit(
                folder, detector={"name": "repvgg-a0", "widths": [4096], "depths": [128], "strides": [1]}
            ),
            "does not fit",
        ),
    ],
)
def test_a_damaged_bundle_gets_one_line(folder, damage, cause):
    damage(folder)
    with pytest.raises(UsageError, match=rf"\A.*mine: .*{cause}.*\Z"):
        load_bundle(folder)
