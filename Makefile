PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo reference test mypy pytest wheel

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	rm -rf build/demo
	$(BIN)/clutter simulate radar --out build/demo/scene.cdf --seed 1 --scr-db -6 --seconds 64
	$(BIN)/clutter scan build/demo/scene.cdf --out build/demo/scan

reference: install
	$(BIN)/python docs/python_reference.py > docs/reference/python.md

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory --jobs 2 mypy pytest

# These two run side by side, as mypy alone would leave a core idle.
mypy: install
	$(BIN)/mypy

pytest: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

wheel: install
	rm -rf dist build/lib
	$(BIN)/pip wheel --no-deps --wheel-dir dist .
