import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import noise


def test_simulate_then_info(clutter):
    status, said, _ = clutter(
        "simulate", "radar", "--out", "new/s.cdf", "--seconds", "2", "--prf", "2000", "--fault", "hum"
    )
    facts = json.loads(clutter("info", "new/s.cdf", "--json")[1])
    (cell,) = facts["truth"]["target_cells"]
    assert (status, facts["pulses"], facts["cells"], facts["prf_hz"]) == (0, 4000, 14, 2000)
    assert f"cell {cell}" in said
    assert f"{cell} (counted from 1, as published: {cell + 1})" in clutter("info", "new/s.cdf")[1]


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("scan gone.cdf --out out", 2, "gone.cdf: no such file"),
        ("scan good.npy --out out", 2, "good.npy: it doesn't say its pulse rate"),
        ("scan empty.cdf --out out", 1, "empty.cdf: the file is empty"),
        ("scan short.npy --prf 1000 --out out", 1, "short.npy: too few pulses"),
        ("scan good.npy --prf 1000 --out out --model nope", 2, "nope: not a model"),
        ("scan good.npy --prf 1000 --out out --pfa 2", 2, "--pfa 2"),
        ("scan good.npy --prf 1000 --out out --reference empty.cdf", 2, "--reference empty.cdf"),
        ("scan good.npy --prf 1000 --out good.npy", 2, "not a folder"),
        ("scan good.npy --prf 1000 --out good.npy/out", 2, "good.npy/out"),
        ("scan good.npy --prf 1000 --out out --cells 3-5", 2, "--cells 3-5: not a range"),
        ("scan good.npy --prf 1000 --out out --cells 3:5", 2, "none of --cells"),
        ("scan good.npy --prf 1000 --out out --time nan:", 2, "--time nan:"),
        ("scan good.npy --prf 1000 --out out --time 0.3:9", 2, "no window lies within --time"),
        ("scan good.npy --prf 1000 --out nope://bucket", 2, "nope://bucket: can't be opened"),
        ("submit --address http://127.0.0.1:9 -- info good.npy", 2, "not a command that can be submitted"),
        ("submit --address http://127.0.0.1:9 -- train --data good.npy", 2, "--out"),
        ("submit --address http://127.0.0.1:9 -- train --labels gone.csv --out out", 2, "gone.csv: no such file"),
        ("submit --address 127.0.0.1:9 -- scan good.npy --out out", 2, "not the URL"),
        ("info empty.cdf", 1, "empty.cdf"),
        ("info \x1b[2J\n.cdf", 2, r"\x1b[2J\n.cdf"),
        ("report .", 2, "not a scan's folder"),
        ("train gone.yaml", 2, "no such job"),
        ("train good.npy", 2, "not valid YAML"),
        ("simulate radar --out s.cdf --seconds nan", 2, "--seconds"),
    ],
)
def test_bad_input_gets_one_line_and_its_status(clutter, tmp_path, command, status, words):
    np.save("good.npy", noise(0, 600))
    np.save("short.npy", noise(0, 100))
    (tmp_path / "empty.cdf").touch()
    code, _, errors = clutter(*command.split(" "))
    (line,) = errors.splitlines()
    assert code == status
    assert words in line
    assert (tmp_path / "out").exists() == (status == 1 and "scan" in command)


def test_a_cluster_that_is_not_there_is_refused_at_once(clutter):
    np.save("good.npy", noise(0, 600))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        code, _, errors = clutter("scan", "good.npy", "--prf", "1000", "--out", "out", "--address", address)
    assert code == 2
    assert f"{address}: could not join" in errors


def test_ctrl_c_while_the_commands_load_prints_nothing():
    interrupt = "lambda event, given: event == 'import' and given[0] == 'typer' and signal.default_int_handler(2, None)"
    code = f"import signal, sys; sys.addaudithook({interrupt}); import clutterlib.__main__"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")
