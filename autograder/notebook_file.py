"""Read a notebook that a learner saved, whichever editor saved it."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from autograder.answer import lines_of
from autograder.course import CourseError

MAX_NOTEBOOK_BYTES = 20 << 20
MAX_CELLS = 2000
MAX_TEXT_CHARACTERS = 1_000_000  # in all of a notebook's cells, outputs and pictures aside


class UnreadableError(CourseError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} {reason}.")
        self.reason = reason


class TooLargeError(UnreadableError):
    pass


class Cell(BaseModel, extra="allow"):
    """Looser than nbformat's schema, which real editors break in ways that do not touch an answer."""

    cell_type: str = "code"
    id: Any = None
    metadata: Any = None
    source: str | list[str] = ""
    attachments: Any = None

    @cached_property
    def text(self) -> str:
        source = self.source if isinstance(self.source, str) else "".join(self.source)
        return source.replace("\r\n", "\n")

    @cached_property
    def lines(self) -> tuple[str, ...]:
        return lines_of(self.text)

    @cached_property
    def names(self) -> list[str]:
        """The ids that the cell carries, of which one may be the released one. Colab moves an id into the metadata."""
        metadata = self.metadata if isinstance(self.metadata, dict) else {}
        nbgrader = metadata["nbgrader"] if isinstance(metadata.get("nbgrader"), dict) else {}
        return [name for name in (nbgrader.get("grade_id"), self.id, metadata.get("id")) if isinstance(name, str)]


class _Notebook(BaseModel):
    cells: list[Cell] = Field(max_length=MAX_CELLS, fail_fast=True)


def read_cells(path: Path) -> list[Cell]:
    try:
        if path.stat().st_size > MAX_NOTEBOOK_BYTES:
            raise TooLargeError(path, f"is over the limit of {MAX_NOTEBOOK_BYTES >> 20} MiB; clear its outputs")
        cells = _Notebook.model_validate_json(path.read_text(encoding="utf-8-sig")).cells
    except UnicodeDecodeError:
        raise UnreadableError(path, "is not UTF-8 text, as a notebook is") from None
    except OSError as error:
        raise UnreadableError(path, f"cannot be opened ({error.strerror})") from None
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "too_long":
            raise TooLargeError(path, f"is over the limit of {MAX_CELLS:,} cells") from None
        place = "".join(f"{part}: " for part in first["loc"][:3])
        raise UnreadableError(path, f"is not a whole notebook ({place}{first['msg']})") from None
    if sum(len(cell.text) for cell in cells) > MAX_TEXT_CHARACTERS:
        raise TooLargeError(path, f"is over the limit of {MAX_TEXT_CHARACTERS:,} characters in its cells")
    return cells
