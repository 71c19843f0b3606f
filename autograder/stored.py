"""JSON files that users keep, which every later release must read, and the rules for replacing a file."""

import hashlib
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from autograder.course import CourseError

VERSION = 1
WRITTEN = ".written.json"  # in the root of an Outputs
_FOREIGN = "exists, and is not a file that this command is known to have written"


class Stored(BaseModel):
    """A new field needs a default. Any other change raises VERSION, and reads the older files."""

    model_config = ConfigDict(frozen=True, extra="allow")

    version: int = VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = path.read_text(encoding="utf-8-sig")
            if Stored.model_validate_json(text).version > VERSION:
                raise CourseError(f"{path} was written by a later release of kernel-course. Upgrade this one.")
            return cls.model_validate_json(text)
        except UnicodeDecodeError:
            raise CourseError(f"{path} is not UTF-8. Save it as UTF-8.") from None
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f"{part}: " for part in first["loc"])
            raise CourseError(f"{path} is damaged ({place}{first['msg']}).") from None

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` atomically if the block succeeds."""
    draft = path.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class _Written(Stored):
    files: dict[str, tuple[str, str]] = {}  # by path: the command that wrote the file, and a digest of what it wrote


@dataclass(frozen=True)
class Outputs:
    """The files of one command. It may replace only those that it wrote, and that nobody has changed since."""

    root: Path
    command: str

    def require_free(self, path: Path) -> None:
        """Raise CourseError if writing to `path` would lose something."""
        self._require_free([path], self._written())

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a draft to write, which then takes the place of `path`."""
        self.require_free(path)
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, path.name)
            yield draft
            self.place({path: draft})

    def place(self, drafts: Mapping[Path, Path]) -> None:
        """Copy each draft to its path. If any path is not free, copy none."""
        written = self._written()
        self._require_free(drafts, written)
        files = dict(written.files)
        try:
            for path, draft in drafts.items():
                if path.exists() and not path.is_file():  # a pipe, or a terminal
                    path.write_bytes(draft.read_bytes())
                    continue
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path.resolve()) as beside:
                    shutil.copyfile(draft, beside)
                    if path.exists():
                        shutil.copymode(path, beside)
                files[self._name(path)] = (self.command, file_digest(draft))
        finally:
            written.model_copy(update={"files": files}).write(self.root / WRITTEN)

    def _require_free(self, paths: Iterable[Path], written: _Written) -> None:
        for path in paths:
            if path.is_file() and path.stat().st_size:
                command, digest = written.files.get(self._name(path), ("", ""))
                if (command, digest) != (self.command, file_digest(path)):
                    cause = "has changed since this command wrote it" if command == self.command else _FOREIGN
                    raise CourseError(f"{path} {cause}. Move it away, or choose another name.")

    def _written(self) -> _Written:
        return _Written.read(self.root / WRITTEN) if (self.root / WRITTEN).exists() else _Written()

    def _name(self, path: Path) -> str:
        path, root = path.resolve(), self.root.resolve()
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
