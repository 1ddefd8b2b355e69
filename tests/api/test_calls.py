"""The calls that stand for commands. tests/pipelines/ runs them too, as the commands call them."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import typer

import clutterlib
from clutterlib.cli.commands import app
from tests.helpers import noise

CALLS = {
    "scan": clutterlib.scan_folder,
    "simulate radar": clutterlib.simulate_radar,
    "simulate sonar": clutterlib.simulate_sonar,
    "simulate pond": clutterlib.simulate_pond,
    "train": clutterlib.train,
    "tune": clutterlib.tune,
    "evaluate": clutterlib.evaluate,
}

# It has no `__main__` guard. Its first call is interrupted while a recording is being scored.
SCRIPT = """
import os, signal, threading, psutil, clutterlib

def interrupt(what, done, total):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start() if not stopped else None
    stopped.append(what)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
stopped = []
try:
    clutterlib.scan_folder("in", "out", prf=1000, progress=interrupt)
except KeyboardInterrupt:
    print("interrupted")
print(psutil.Process().children(recursive=True))
try:
    clutterlib.load("out")
except clutterlib.UsageError as error:
    print("was stopped" in str(error))
print(clutterlib.scan_folder("in", "out", prf=1000, cells=slice(0, None)).names)
print(psutil.Process().children(recursive=True))
"""


@pytest.mark.parametrize("words", CALLS)
def test_a_call_has_its_commands_options_and_defaults(words):
    command = typer.main.get_command(app)
    for word in words.split():
        command = command.commands[word]
    parameters = inspect.signature(CALLS[words]).parameters
    for option in command.params:
        own = parameters["job" if option.name == "words" else option.name]
        assert option.required or own.default == option.default, option.name


def test_a_plain_script_survives_ctrl_c_and_scans_again(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        np.save(tmp_path / "in" / name, noise(ord(name), 20_000, 8))
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.stdout.splitlines() == ["interrupted", "[]", "True", "['a.npy', 'b.npy', 'c.npy']", "[]"], done.stderr
    assert not done.stderr


def test_an_evaluation_runs_from_a_thread_with_python_values(small_file, tmp_path):
    job = {"data": {"paths": (small_file,)}, "evaluate": {"pfas": np.array([0.05])}}
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(clutterlib.evaluate, job, out=tmp_path / "<out>", detector="ca-cfar", pol="HH")
    evaluation = call.result()
    (row,) = evaluation.results.to_pandas().query("scope == 'all'").to_dict("records")
    assert (row["detector"], row["pfa"]) == ("ca-cfar", 0.05)
    assert evaluation.report.is_file()
    assert "&lt;out&gt;" in evaluation._repr_html_()


@pytest.mark.parametrize("suffix", [".h5", ".npy"])
def test_a_simulated_line_is_the_commands(suffix, clutter, tmp_path):
    line = clutterlib.simulate_sonar(tmp_path / f"a{suffix}", pings=8, samples=3000, raw=True, settings={"length_m": 8})
    clutter("simulate", "sonar", "--out", "b.h5", "--pings", "8", "--samples", "3000", "--raw", "--set", "length_m=8")
    same = clutterlib.open("b.h5")
    assert np.array_equal(line.read_pings(), same.read_pings())
    assert line.sonar.objects == same.sonar.objects
    assert np.allclose(line.sonar.pulse, same.sonar.pulse, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clutterlib.train(settings={"training.epoch": 1}), "epoch"),
        (lambda: clutterlib.train(data=clutterlib.from_array(noise(0, 999), prf=1000)), "data: it takes a path"),
        (lambda: clutterlib.tune("none.yaml"), "none.yaml"),
        (lambda: clutterlib.simulate_radar(fault="rust"), "no such fault"),
        (lambda: clutterlib.simulate_radar("/dev/null/a.cdf"), "Check the path"),
        (lambda: clutterlib.simulate_sonar(files=2), "out: it takes a path"),
        (lambda: clutterlib.scan_folder("none", "out", cells=slice(5, 2)), "not a range"),
        (lambda: clutterlib.scan_folder("none", "out", workers=0), "out of range"),
    ],
)
def test_a_wrong_call_raises_the_products_error(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(clutterlib.UsageError, match=message):
        call()
    assert not list(tmp_path.iterdir())
