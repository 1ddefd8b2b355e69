"""The Python reference is current, and the example notebook runs."""

import inspect
import re
import runpy
from pathlib import Path

import nbclient
import nbformat
import pytest

import clutterlib

ROOT = Path(__file__).parents[1]
NOTEBOOK = ROOT / "notebooks/threshold.ipynb"


def test_the_reference_is_that_of_the_docstrings():
    page = runpy.run_path(ROOT / "docs/python_reference.py")["page"]()
    assert (ROOT / "docs/reference/python.md").read_text() == page, "run `make reference`"


@pytest.mark.parametrize("name", clutterlib.__all__)
def test_a_docstring_names_each_argument(name):
    thing = getattr(clutterlib, name)
    assert not (Path(clutterlib.__file__).parent / name).is_dir()  # importing the sub-package would hide it
    text = inspect.getdoc(thing)
    if "the arguments of `train`" in text:
        text += inspect.getdoc(clutterlib.train)
    if inspect.isfunction(thing):
        described = ", ".join(re.findall(r"^ +\**([\w, ]+): ", text, re.MULTILINE)).split(", ")
        assert set(inspect.signature(thing).parameters) <= set(described)


def test_the_notebook_is_stored_without_outputs_and_tunes_a_threshold_that_holds(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    check = "assert report.pd['tuned'].item() > report.pd['default'].item() and report.pfa_realised.max() <= MOST_PFA"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 4
    assert not [output for output in outputs if output.get("name") == "stderr"]
