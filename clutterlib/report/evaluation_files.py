"""An evaluation's `report.html`, and each of its tables and figures as files for a paper."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from clutterlib import __version__
from clutterlib.report.drawing import saved
from clutterlib.report.pages import render
from clutterlib.storage.atomic import publish
from clutterlib.storage.locations import Place

REPORT, TABLES, FIGURES = REPORT_FILES = ("report.html", "tables", "figures")
MOST_ROWS = 2_000  # of a table on the page; its files hold all

# The main tables, as text for a terminal, each with what must be said under it.
TerminalTables = list[tuple[pd.DataFrame, str]]


def write_evaluation_files(
    out: Place, template: str, tables: Mapping[str, pd.DataFrame], figures: Iterable[tuple[str, Figure]], **context: Any
) -> None:
    tables = {name: table for name, table in tables.items() if not table.empty}
    files, pictures = {}, {}
    for name, table in tables.items():
        # A spreadsheet would run a name that starts with one of these as a formula.
        files[f"{TABLES}/{name}.csv"] = (
            table.replace(r"^([=@]|[+-](?![\d.]+$))", r"'\1", regex=True).to_csv(index=False).encode()
        )
        styled = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        files[f"{TABLES}/{name}.tex"] = styled.to_latex(hrules=True).encode()
    for name, figure in figures:
        files |= {f"{FIGURES}/{name}.{format}": saved(figure, format) for format in ("png", "pdf")}
        pictures[name] = files[f"{FIGURES}/{name}.png"]
    _replace_files(out, files)
    shared = {"version": __version__, "tables": tables, "pictures": pictures, "most_rows": MOST_ROWS}
    publish(out / REPORT, render(template, **shared, **context))


def _replace_files(out: Place, files: dict[str, bytes]) -> None:
    """An earlier job's tables and figures go, as they would pass for this one's. A list says which those were."""
    listing = out / TABLES / ".written"
    for name in set(listing.read_bytes().decode().split() if listing.exists() else ()) - set(files):
        if Path(name).parent.name in (TABLES, FIGURES):
            (out / Path(name).parent.name / Path(name).name).unlink(missing_ok=True)
    for folder in (TABLES, FIGURES):
        (out / folder).mkdir(exist_ok=True)
    publish(listing, "\n".join(files).encode())
    for name, content in files.items():
        publish(out / name, content)
