"""The sheets of an .xlsx workbook, as CSV text with what Excel shows in each cell."""

import csv
import io
import re
import warnings
import zipfile
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from autograder.course import CourseError

MAX_UNPACKED_BYTES = 100 << 20


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") or zipfile.is_zipfile(path)


def read_sheets(path: Path) -> dict[str, str]:
    """Return each visible sheet by its name. A formula gives the value that it had when the file was saved."""
    import openpyxl  # it is slow to import, and most tables are CSV

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB, the limit")
        with (
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore"),  # of styles and extensions, which are not read
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            return {sheet.title: _as_csv(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise CourseError(f"{path} cannot be read as .xlsx ({error}). Save it again, as .xlsx or CSV.") from None


def _as_csv(sheet: Any) -> str:
    sheet.reset_dimensions()  # some programs declare too few rows
    text = io.StringIO()
    csv.writer(text).writerows([_shown(cell) for cell in row] for row in sheet.iter_rows())
    return text.getvalue()


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        is_bare_date = value.time() == datetime.min.time() and "h" not in cell.number_format.lower()
        return f"{value:%Y-%m-%d}" if is_bare_date else f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else " ".join(str(value).splitlines())
