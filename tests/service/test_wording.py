import ast
import random
import re
from pathlib import Path

import pytest

import clutterlib
from clutterlib.service.messages import Options
from clutterlib.service.wording import FOR_TENSORS, Caller

PACKAGE = Path(clutterlib.__file__).parent
API, PAGE = Caller(is_page=False), Caller(is_page=True)
WORDINGS = (API.for_uploads, API.for_scans, PAGE.for_uploads, PAGE.for_scans, FOR_TENSORS)


@pytest.mark.parametrize(
    ("wording", "message", "expected"),
    [
        (API.for_uploads, "Give it with --prf HZ.", "Give it with `prf`."),
        (PAGE.for_uploads, "Give it with --sample-rate HZ.", "Give it with “Sample rate (Hz)”."),
        (FOR_TENSORS, "Check --carrier, or else.", "Check `parameters.carrier`, or else."),
        (API.for_scans, "so --prf 500 was not used.", "so `prf` 500 was not used."),
        (API.for_uploads, "--pol HH: no such polarisation.", "`pol` HH: no such polarisation."),
        (PAGE.for_uploads, "`ping_rate` in a --sonar file sets it.", "`ping_rate` in a site file sets it."),
        (PAGE.for_uploads, "Give one with --pulse FILE.", "Give one with a pulse file."),
        (PAGE.for_scans, "so --pulse was not used.", "so the pulse file of the service was not used."),
        (PAGE.for_uploads, "Use `--reference`.", "Use the reference option of `clutter scan`."),
        (API.for_uploads, "It doesn't parse: '1 --prf 2'. Try --prf.", "It doesn't parse: '1 --prf 2'. Try `prf`."),
    ],
)
def test_a_flag_becomes_what_the_caller_has(wording, message, expected):
    assert wording(message) == expected


def test_no_flag_in_the_librarys_text_reaches_a_caller():
    files = [
        file
        for part in ("storage", "sensors", "readers", "scanning", "pipelines/scan")
        for file in (PACKAGE / part).rglob("*.py")
    ]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    flagged = [text for text in texts if re.search("--[a-z]", text) and "`clutter " not in text]
    assert len(flagged) > 20
    for wording in WORDINGS:
        assert [text for text in flagged if re.search("--[a-z]", wording(text))] == []


def test_a_files_name_is_left_as_it_is():
    rng = random.Random(0)
    pieces = ("--prf", "--pulse FILE", "--out", " ", " ", "a", "-", ": ", "'", "`", "(", "\\1", "{}", ".npy", "é")
    for _ in range(500):
        name = "".join(rng.choices(pieces, k=rng.randint(1, 6))) + ".npy"
        message = f"{name}: no such file ({name}). Give it with --prf HZ."
        assert API.for_uploads.about(name)(message) == message.replace("with --prf HZ", "with `prf`")
    assert API.for_uploads.about("--prf")("--prf: give --prf HZ.") == "--prf: give `prf`."


def test_a_report_is_reworded_in_its_advice_alone():
    page = '<h1>a --prf b</h1><span class="advice" data-recording="&lt;a --prf b">&lt;a --prf b: give --prf HZ.</span>'
    assert PAGE.for_scans.in_report(page) == page.replace("--prf HZ", "“Pulse rate (Hz)”")


def test_the_page_has_every_field_that_a_message_may_name():
    page = (PACKAGE / "service/static/index.html").read_text()
    labels = {name: label for label, name in re.findall(r'<label>([^<]+) <\w+ name="(\w+)"', page)}
    assert {name: field.title for name, field in Options.model_fields.items()}.items() <= labels.items()
