"""Tables as people and spreadsheets save them, and as a spreadsheet can safely open them."""

import csv
import dataclasses
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from bs4 import UnicodeDammit
from rapidfuzz.distance import OSA, Indel

from autograder.classroom.lms.workbooks import is_workbook, read_sheets
from autograder.classroom.records.folder import folded
from autograder.course import CourseError
from autograder.lessons.catalog import suggestion

MAX_TABLE_BYTES = 20 << 20
HEADER_ROWS = 20  # the header is among the first of these
MAX_BAD_ROWS = 20  # after these, the rest of a table is not read
ENCODINGS = ("utf-8", "cp1252")  # of a file with no byte order mark
SEPARATORS = ",;\t|"
_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")  # as pandas saves a column of ids with a gap in it
_TITLE = re.compile(r"(?i)assignment\W*\d")  # of a column of grades
T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    place: str  # the file and the line, for messages
    cells: dict[str, str]  # by field; only those that the file has
    by_heading: dict[str, str] = dataclasses.field(default_factory=dict)  # every cell
    problem: str = ""  # why it cannot be used, which `read_rows` reports

    def get(self, field: str) -> str:
        return self.cells.get(field, "")

    def read(self, reader: Callable[..., T], *arguments: object, **options: object) -> T:
        """Call `reader`, and say where its complaint comes from."""
        try:
            return reader(*arguments, **options)
        except CourseError as error:
            raise CourseError(f"{self.place}: {error}") from None


def read_table(
    path: Path,
    encoding: str | None,
    headings: Mapping[str, Sequence[str]],
    *needed: Sequence[str],
    spelled: Collection[str] = ("assignment",),
) -> Iterator[Row]:
    """Yield the rows of a CSV file or workbook, for `read_rows`.

    `headings` has each field's possible headings, best first. The header has one field from each of `needed`.
    Other columns are passed over, unless one looks like a misspelling of a missing field that is among `spelled`.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise CourseError(f"{path} is larger than {MAX_TABLE_BYTES >> 20} MiB, the limit for a table.")
    sheets = read_sheets(path) if is_workbook(path) else {"": _text(path, encoding)}
    headers = {name: found for name, text in sheets.items() if (found := _header(text, headings, needed))}
    if not headers:
        wanted = "; and one of: ".join(", ".join(headings[field][0] for field in group) for group in needed)
        raise CourseError(f"{path} needs a header row with one of the columns: {wanted}.")
    if len(headers) > 1:
        raise CourseError(f"{path} has such a table on the sheets {' and '.join(headers)}. Save one of them alone.")
    [(sheet, (header_line, separator, header))] = headers.items()
    columns = _columns(header, headings)
    missing = [name for field in spelled if field not in columns for name in headings.get(field, ())]
    if misspelt := [*_misspellings(header, headings, missing)]:
        raise CourseError("\n".join(f"{path}, line {header_line}: {each}" for each in misspelt))
    for line, cells in _records(sheets[sheet], separator, path):
        if line < header_line:
            continue
        place = f"{path}, line {line}"
        if twice := [field for field, at in columns.items() if len(at) > 1]:
            raise CourseError(f"{place}: two columns are headed {cells[columns[twice[0]][0]]!r}. Remove one.")
        if any(cells[len(header) :]) and not sheet:
            advice = f"Put quotes round any with {separator!r} in it."
            yield Row(place, {}, problem=f"{place} has more cells than the header. {advice}")
        elif not _is_header(cells, header, columns):  # which may come again where files were joined
            fields = {field: cells[at[0]] if at[0] < len(cells) else "" for field, at in columns.items()}
            yield Row(place, fields, dict(zip(header, cells, strict=False)))


def read_rows(rows: Iterable[Row], reader: Callable[[Row], T]) -> list[T]:
    """Return what `reader` makes of each row, or raise one CourseError that names all the bad rows."""
    results, problems = [], list[str]()
    for row in rows:
        if len(problems) == MAX_BAD_ROWS:
            problems.append(f"The rest, from {row.place}, was not read.")
            break
        try:
            if row.problem:
                raise CourseError(row.problem)
            results.append(reader(row))
        except CourseError as error:
            problems.append(str(error))
    if problems:
        raise CourseError("\n".join(problems))
    return results


def rows_for(assignment: str, rows: Iterable[Row], known: Collection[str]) -> Iterator[Row]:
    """Yield the rows whose `assignment` is this one, or is left out. One that is not `known` is a bad row."""
    for row in rows:
        typed = heading_key(row.get("assignment"))
        if typed and typed not in map(heading_key, known):
            problem = f"{row.place}: there is no assignment {row.get('assignment')!r}."
            yield dataclasses.replace(row, problem=problem + suggestion(row.get("assignment"), known))
        elif typed in ("", heading_key(assignment)):
            yield row


def _misspellings(
    header: Sequence[str], headings: Mapping[str, Sequence[str]], missing: Sequence[str]
) -> Iterator[str]:
    """Yield a message for each unknown heading that is nearly one of those that are missing."""
    known = {heading_key(name) for names in headings.values() for name in names}
    for cell in (cell for cell in header if heading_key(cell) not in known and not _TITLE.match(cell)):
        key = heading_key(cell)
        near = [name for name in missing if _is_near(key, heading_key(name))]
        if meant := min(near, key=lambda name: OSA.distance(key, heading_key(name)), default=None):
            yield f"the column {cell!r} would not be read. Did you mean {meant!r}? If not, remove it."


def _is_near(typed: str, key: str) -> bool:
    return OSA.normalized_similarity(typed, key) >= 0.75 or Indel.normalized_similarity(typed, key) >= 0.82


def _header(
    text: str, headings: Mapping[str, Sequence[str]], needed: Sequence[Sequence[str]]
) -> tuple[int, str, list[str]] | None:
    """Return the line, the separator and the cells of the first row that has the most of the headings."""
    candidates = [
        (line, separator, cells)
        for separator in SEPARATORS
        for line, cells in islice(_records(text, separator, None), HEADER_ROWS)
        if all(_columns(cells, headings).keys() & group for group in needed)
    ]
    return max(candidates, key=lambda each: (len(_columns(each[2], headings)), -each[0]), default=None)


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([_written(cell) for cell in row] for row in rows)
    path.write_text(text.getvalue(), encoding="utf-8", newline="")


def _written(cell: object) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
    return "" if cell is None else f"{round(cell, 2):g}" if isinstance(cell, float) else str(cell)


def _text(path: Path, encoding: str | None) -> str:
    data, advice = (
        path.read_bytes(),
        'Save it as .xlsx or "CSV UTF-8", or name its encoding, as in --encoding utf-16-le.',
    )
    if not data:
        return ""
    try:
        text = data.decode(encoding) if encoding else UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""
    except UnicodeError:
        raise CourseError(f"{path} is not {encoding} text. {advice}") from None
    except LookupError:
        raise CourseError(f"There is no encoding {encoding!r}.") from None
    if "\0" in text:
        raise CourseError(f"{path} is not text. {advice}")
    return text.removeprefix("\ufeff")


def _records(text: str, separator: str, path: Path | None) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row with its first line's number. With no `path`, a parse error just ends the rows."""
    lines = io.StringIO(text, newline=None)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=bool(path)), 1
    try:
        for record in reader:
            cells = [_WHOLE_NUMBER.sub(r"\1", cell.strip()) for cell in record]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if path:
            raise CourseError(f"{path}, line {line}: its quotes do not pair up ({error}).") from None


def _is_header(cells: Sequence[str], header: Sequence[str], columns: Mapping[str, list[int]]) -> bool:
    places = (at for at, *_ in columns.values())
    return all(at < len(cells) and heading_key(cells[at]) == heading_key(header[at]) for at in places)


def _columns(header: Sequence[str], headings: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    keys = [heading_key(cell) for cell in header]
    best = {
        field: next((key for key in map(heading_key, names) if key in keys), None) for field, names in headings.items()
    }
    return {field: [at for at, key in enumerate(keys) if key == name] for field, name in best.items() if name}


@lru_cache(maxsize=4096)
def heading_key(heading: str) -> str:
    """Return a key that is equal for headings which differ only in case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", folded(heading))
