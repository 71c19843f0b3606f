"""Find each code answer among a student's cells: by the cell's id, by its magic line, or by what it defines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from autograder.answer import MAX_ANSWER_CHARACTERS, lines_of
from autograder.classroom.cells import MAGICS
from autograder.classroom.status import Status, noted, worst
from autograder.notebook_file import Cell

_MAGIC = re.compile(r"[ \t]*(?:# ?)?%%(\w+)[ \t]*(\w*)")
_PARTS = {magic: part for magics in MAGICS.values() for part, magic in magics.items()}
_KERNEL = re.compile(r"__global__[^;{]{0,200}?\b(?!__)(\w{1,200})\s{0,20}\(")
_FUNCTION = re.compile(r"^(?:def|class) +(\w+)", re.MULTILINE)
_CUDA_COMMENT = re.compile(r"//.*")
_DEFINITION = re.compile(r"\s|def |class |import |from |[@#)\]}]|[A-Z_][A-Z0-9_]* *=")
_CARRIES_ON = re.compile(r"  |\t|[)\]}]")


class _Clue(IntEnum):
    DEFINITION = 0
    MAGIC = 1
    ID = 2


@dataclass(frozen=True)
class _Candidate:
    body: str  # without the magic line
    clue: _Clue
    magic_intact: bool
    pieces: int = 1


@dataclass(frozen=True)
class Found:
    text: str | None  # None: as released
    status: Status


def code_answers(cells: Sequence[Cell], stubs: Mapping[str, str], given: set[tuple[str, ...]]) -> dict[str, Found]:
    """Return the code answers found in `cells`, by cell id. `given` holds the lines of the other released cells."""
    candidates = _candidates([None if cell.lines in given else cell for cell in cells], stubs)
    return {slot: _choose(slot, stubs[slot], found) for slot, found in candidates.items() if found}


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
            slot = own if own and own not in named else addressed if addressed in stubs else None
            if slot:
                intact = slot == addressed and cell.text.lstrip().startswith("%%")
                candidates[slot].append(_Candidate(body, _Clue.ID if slot == own else _Clue.MAGIC, intact))
        elif (slot := own or previous) and candidates[slot] and _continues(slot, candidates[slot][-1].body, cell, own):
            last = candidates[slot].pop()
            clue = _Clue.ID if own else last.clue
            candidates[slot].append(replace(last, body=f"{last.body}\n{body}", clue=clue, pieces=last.pieces + 1))
        elif slot := own or (next(_defined_answers(body, stubs), None) if cell.cell_type == "code" else None):
            candidates[slot].append(_Candidate(body, _Clue.ID if own else _Clue.DEFINITION, magic_intact=False))
        previous = slot
    return candidates


def _choose(slot: str, stub: str, candidates: list[_Candidate]) -> Found:
    magic_line, _, stub_body = stub.partition("\n")
    edited = [each for each in candidates if lines_of(each.body) not in (lines_of(stub_body), ())]
    edited = [each for each in edited if _is_whole(slot, each.body)] or edited
    edited = [each for each in edited if each.clue > _Clue.DEFINITION] or edited
    if not edited:
        return Found(None, Status())
    chosen = max(reversed(edited), key=lambda each: each.clue)  # the last, which "Run All" leaves in force
    versions = len({lines_of(each.body) for each in edited})
    statuses = []
    if versions > 1:
        which = "its own cell" if min(each.clue for each in edited) < chosen.clue else "the last"
        note = f"{slot}: {versions} cells hold different answers; {which} was graded."
        statuses.append(noted("ambiguous", note, slot.rpartition("-")[0]))
    repairs = {
        f"taken from one of {len(candidates)} cells": len(candidates) > 1 and versions == 1,
        f"joined from {chosen.pieces} cells": chosen.pieces > 1,
        "found in a cell that lacks its id": chosen.clue < _Clue.ID,
        f"its first line should be {magic_line}": not chosen.magic_intact,
    }
    statuses += [noted("recovered", f"{slot}: {repair}.") for repair, made in repairs.items() if made]
    # Still over the limit, for the judge to say so, but no longer too much to render.
    return Found(f"{magic_line}\n{chosen.body[: MAX_ANSWER_CHARACTERS + 1]}", worst(statuses))


def _split_magic(text: str) -> tuple[str | None, str]:
    """Return the id of the cell that the magic line names, or None if there is no such line, and the other lines."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if magic := _MAGIC.match(line):
            return f"{magic[2]}-{_PARTS.get(magic[1], '')}", "\n".join(lines[:index] + lines[index + 1 :])
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            break
    return None, text


def _continues(slot: str, head: str, cell: Cell, own: str | None) -> bool:
    """Return whether `cell` is the rest of `head`, and not a second answer or a cell that tries the first."""
    tail, lines = cell.text, cell.lines
    if not (own or cell.cell_type == "code") or len(head) > MAX_ANSWER_CHARACTERS or not lines:
        return False
    if _definitions(slot, head) & _definitions(slot, tail):
        return False
    if not _is_whole(slot, head):
        return True
    if slot.endswith("-cuda"):
        return bool(own) and ("__global__" in tail or "__device__" in tail)
    return bool(_CARRIES_ON.match(lines[0]) or (own and all(map(_DEFINITION.match, lines))))


def _is_whole(slot: str, body: str) -> bool:
    exercise, _, part = slot.rpartition("-")
    if part == "python":
        return exercise in _definitions(slot, body) or f"\n{exercise} =" in body
    code = _CUDA_COMMENT.sub("", body)
    return "__global__" in code and code.count("{") <= code.count("}")


def _definitions(slot: str, body: str) -> set[str]:
    return set((_KERNEL if slot.endswith("-cuda") else _FUNCTION).findall(body[:MAX_ANSWER_CHARACTERS]))


def _defined_answers(body: str, stubs: Mapping[str, str]) -> Iterator[str]:
    for slot, stub in stubs.items():
        exercise, _, part = slot.rpartition("-")
        if _definitions(slot, body) & (_definitions(slot, stub) if part == "cuda" else {exercise}):
            yield slot
