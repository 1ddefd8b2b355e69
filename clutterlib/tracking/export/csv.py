"""CSV: a row for each contact, with the columns of `contacts.parquet`."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clutterlib.tracking.finished_scan import FinishedScan

NEEDS_POSITION = False
_HEADER_START = b'"contact","motion","expected_false","expected_false_in_archive",'
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def write(scan: FinishedScan, contacts: pa.Table, file: BinaryIO) -> None:
    columns = [_as_text(column) if column.type == pa.string() else column for column in contacts.columns]
    pyarrow.csv.write_csv(pa.table(columns, contacts.column_names), file)


def wrote(file: BinaryIO) -> bool:
    return file.read(len(_HEADER_START)) == _HEADER_START


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet would run a recording named `=…` as a formula, even in quotes."""
    return pc.replace_substring_regex(column, _FORMULA_START, r"'\1", max_replacements=1)
