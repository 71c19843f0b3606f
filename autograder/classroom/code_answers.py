"""Find each code answer among a student's cells: by the cell's id, by its magic line, or by what it defines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from autograder.answer import MAGIC_PARTS, MAX_ANSWER_CHARACTERS, kernel_names, lines_of
from autograder.classroom.status import Status, noted, worst
from autograder.notebook_file import Cell

_MAGIC = re.compile(r"[ \t]*(?:# ?)?%%(\w+)[ \t]*(\w*)")
_FUNCTION = re.compile(r"^(?:def|class) +(\w+)", re.MULTILINE)
_CUDA_COMMENT = re.compile(r"//.*")
_DEFINITION = re.compile(r"\s|def |class |import |from |[@#)\]}]|[A-Z_][A-Z0-9_]* *=")
_CARRIES_ON = re.compile(r"  |\t|[)\]}]")


class _MatchedBy(IntEnum):
    DEFINITION = 0
    MAGIC = 1
    ID = 2


@dataclass(frozen=True)
class _Candidate:
    body: str  # without the magic line
    matched_by: _MatchedBy
    magic_intact: bool
    pieces: int = 1


@dataclass(frozen=True)
class Found:
    text: str | None  # None: as released
    status: Status


def code_answers(cells: Sequence[Cell], stubs: Mapping[str, str], given: set[tuple[str, ...]]) -> dict[str, Found]:
    """Return the code answers found in `cells`, by cell id. `given` holds the lines of the other released cells."""
    candidates = _candidates([None if cell.lines in given else cell for cell in cells], stubs)
    return {cell_id: _choose(cell_id, stubs[cell_id], found) for cell_id, found in candidates.items() if found}


def _candidates(cells: Sequence[Cell | None], stubs: Mapping[str, str]) -> dict[str, list[_Candidate]]:
    candidates: dict[str, list[_Candidate]] = defaultdict(list)
    named = {_split_magic(cell.text)[0] for cell in cells if cell}
    previous = None  # the answer that the cell above belongs to
    for cell in cells:
        if cell is None:
            previous = None
            continue
        addressed, body = _split_magic(cell.text)
        own = next((name for name in cell.names if name in stubs), None)
        if addressed is not None:
            # A copy under another name is an experiment. The only cell of an answer is that answer, whatever it says.
            cell_id = own if own and own not in named else addressed if addressed in stubs else None
            if cell_id:
                intact = cell_id == addressed and cell.text.lstrip().startswith("%%")
                candidates[cell_id].append(
                    _Candidate(body, _MatchedBy.ID if cell_id == own else _MatchedBy.MAGIC, intact)
                )
        elif (
            (cell_id := own or previous)
            and candidates[cell_id]
            and _continues(cell_id, candidates[cell_id][-1].body, cell, own)
        ):
            last = candidates[cell_id].pop()
            matched_by = _MatchedBy.ID if own else last.matched_by
            candidates[cell_id].append(
                replace(last, body=f"{last.body}\n{body}", matched_by=matched_by, pieces=last.pieces + 1)
            )
        elif cell_id := own or (next(_defined_answers(body, stubs), None) if cell.cell_type == "code" else None):
            candidates[cell_id].append(
                _Candidate(body, _MatchedBy.ID if own else _MatchedBy.DEFINITION, magic_intact=False)
            )
        previous = cell_id
    return candidates


def _choose(cell_id: str, stub: str, candidates: list[_Candidate]) -> Found:
    magic_line, _, stub_body = stub.partition("\n")
    edited = [each for each in candidates if lines_of(each.body) not in (lines_of(stub_body), ())]
    edited = [each for each in edited if _is_whole(cell_id, each.body)] or edited
    edited = [each for each in edited if each.matched_by > _MatchedBy.DEFINITION] or edited
    if not edited:
        return Found(None, Status())
    chosen = max(reversed(edited), key=lambda each: each.matched_by)  # the last, which "Run All" leaves in force
    versions = len({lines_of(each.body) for each in edited})
    statuses = []
    if versions > 1:
        which = "its own cell" if min(each.matched_by for each in edited) < chosen.matched_by else "the last"
        note = f"{cell_id}: {versions} cells hold different answers; {which} was graded."
        statuses.append(noted("ambiguous", note, cell_id.rpartition("-")[0]))
    repairs = {
        f"taken from one of {len(candidates)} cells": len(candidates) > 1 and versions == 1,
        f"joined from {chosen.pieces} cells": chosen.pieces > 1,
        "found in a cell that lacks its id": chosen.matched_by < _MatchedBy.ID,
        f"its first line should be {magic_line}": not chosen.magic_intact,
    }
    statuses += [noted("recovered", f"{cell_id}: {repair}.") for repair, made in repairs.items() if made]
    # Still over the limit, for the judge to say so, but no longer too much to render.
    return Found(f"{magic_line}\n{chosen.body[: MAX_ANSWER_CHARACTERS + 1]}", worst(statuses))


def _split_magic(text: str) -> tuple[str | None, str]:
    """Return the id of the cell that the magic line names, or None if there is no such line, and the other lines."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if magic := _MAGIC.match(line):
            return f"{magic[2]}-{MAGIC_PARTS.get(magic[1], '')}", "\n".join(lines[:index] + lines[index + 1 :])
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            break
    return None, text


def _continues(cell_id: str, head: str, cell: Cell, own: str | None) -> bool:
    """Return whether `cell` is the rest of `head`, and not a second answer or a cell that tries the first."""
    tail, lines = cell.text, cell.lines
    if not (own or cell.cell_type == "code") or len(head) > MAX_ANSWER_CHARACTERS or not lines:
        return False
    if _definitions(cell_id, head) & _definitions(cell_id, tail):
        return False
    if not _is_whole(cell_id, head):
        return True
    if cell_id.endswith("-cuda"):
        return bool(own) and ("__global__" in tail or "__device__" in tail)
    return bool(_CARRIES_ON.match(lines[0]) or (own and all(map(_DEFINITION.match, lines))))


def _is_whole(cell_id: str, body: str) -> bool:
    exercise, _, part = cell_id.rpartition("-")
    if part == "python":
        return exercise in _definitions(cell_id, body) or f"\n{exercise} =" in body
    code = _CUDA_COMMENT.sub("", body)
    return "__global__" in code and code.count("{") <= code.count("}")


def _definitions(cell_id: str, body: str) -> set[str]:
    body = body[:MAX_ANSWER_CHARACTERS]
    return kernel_names(body) if cell_id.endswith("-cuda") else set(_FUNCTION.findall(body))


def _defined_answers(body: str, stubs: Mapping[str, str]) -> Iterator[str]:
    for cell_id, stub in stubs.items():
        exercise, _, part = cell_id.rpartition("-")
        if _definitions(cell_id, body) & (_definitions(cell_id, stub) if part == "cuda" else {exercise}):
            yield cell_id
