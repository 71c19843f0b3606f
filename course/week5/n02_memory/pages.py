"""Requests come and go in a paged cache, and each is read back through its block table, as a kernel would."""

import itertools
import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from autograder.exercises.drivers.fouls import Foul, fouls_fail
from autograder.exercises.drivers.processes import Line, Start
from autograder.plan import Record

NEVER_WRITTEN = -1


class Step(NamedTuple):
    verb: Literal["append", "fork", "release"]
    name: str
    argument: Any = None  # the tokens to append, each used once in a trace, or the name of the new sequence

    def __str__(self) -> str:
        rest = "" if self.argument is None else f", {reprlib.repr(self.argument)}"
        return f"{self.verb}({self.name!r}{rest})"


class Outcome(Record):
    refused: bool
    tables: dict[str, list[int]]
    storage: list[int]


class Ledger:
    """Knows what each sequence should hold, and nothing of where."""

    def __init__(self, blocks: int, block_size: int) -> None:
        self.blocks, self.block_size = blocks, block_size
        self.sequences: dict[str, list[int]] = {}
        self.tables: dict[str, list[int]] = {}
        self.aliased = False  # an append has changed another sequence's table

    def skips(self, step: Step) -> bool:
        """A sequence whose first tokens were refused does not exist."""
        return step.verb != "append" and step.name not in self.sequences

    def after(self, step: Step, refused: bool = False) -> dict[str, list[int]]:
        if refused or self.skips(step):
            return self.sequences
        if step.verb == "append":
            return self.sequences | {step.name: self.sequences.get(step.name, []) + step.argument}
        if step.verb == "fork":
            return self.sequences | {step.argument: self.sequences[step.name]}
        return {name: tokens for name, tokens in self.sequences.items() if name != step.name}

    def needed(self, sequences: Mapping[str, list[int]]) -> int:
        """The blocks with different contents."""
        size = self.block_size
        return len({tuple(each[at : at + size]) for each in sequences.values() for at in range(0, len(each), size)})

    def follow(self, step: Step, outcome: Outcome) -> None:
        if outcome.refused and step.verb != "append":
            raise Foul("only_appends_refuse", "it raised MemoryError, which only an append may.")
        if outcome.refused and (needed := self.needed(self.after(step))) <= self.blocks:
            raise Foul(
                "blocks_lost",
                f"it raised MemoryError, though everything would fit in {needed} of the {self.blocks} blocks. Either "
                "blocks that nobody uses never came back to the free list, or the append asks for more than it needs.",
            )
        self.sequences = self.after(step, outcome.refused)
        self.aliased |= any(
            outcome.tables.get(name, old) != old for name, old in self.tables.items() if name != step.name
        )
        self.tables = outcome.tables
        for name in sorted(self.sequences, key=lambda name: name != step.name):
            self._read(name, step, outcome)
        used = len({block for table in outcome.tables.values() for block in table})
        if used > (needed := self.needed(self.sequences)):
            advice = "A fork shares every block, and an append copies only the one shared block that it writes to."
            raise Foul("not_shared", f"the tables use {used} blocks, where {needed} would do. {advice}")

    def _read(self, name: str, step: Step, outcome: Outcome) -> None:
        tokens, table = self.sequences[name], outcome.tables.get(name, [])
        has = f"{name!r} has the table {reprlib.repr(table)}"
        if not all(0 <= block < self.blocks for block in table):
            raise Foul("no_such_block", f"{has}, but the blocks are numbered 0 to {self.blocks - 1}.")
        read = [token for at in table for token in outcome.storage[at * self.block_size : (at + 1) * self.block_size]]
        pairs = zip(read, tokens, strict=False)
        wrong = next((place for place, (got, token) in enumerate(pairs) if got != token), None)
        if len(table) != (length := self.needed({name: tokens})):
            problem = f"{has}, but its {len(tokens)} tokens take {length} of the blocks of {self.block_size}."
            cause = "wrong_table_length"
        elif wrong is not None:
            problem = f"{has}, through which its token {wrong} reads {read[wrong]}, and should read {tokens[wrong]}."
            cause = "token_misplaced"
        else:
            return
        cause, advice = self._cause(name, step, outcome, wrong) or (cause, "")
        raise Foul(cause, f"{problem} {advice}".strip())

    def _cause(self, name: str, step: Step, outcome: Outcome, wrong: int | None) -> tuple[str, str] | None:
        if outcome.refused:
            return "half_an_append", "An append that raises MemoryError must change nothing. Count before you take."
        if name == step.name:
            if wrong is not None and step.verb == "append" and wrong < len(self.sequences[name]) - len(step.argument):
                return "old_tokens_lost", "It was there before this append. Was a block replaced, and not copied?"
            return None
        if step.verb != "append" or not {*outcome.tables.get(name, [])} & {*outcome.tables.get(step.name, [])}:
            return None
        if self.aliased:
            return "table_aliased", f"Its table changes with that of {step.name!r}. A fork needs a list of its own."
        start = (wrong or 0) // self.block_size * self.block_size
        if self.sequences[name][start] in self.sequences[step.name]:
            return "no_copy_on_write", f"{step.name!r} wrote into a block that they share. Copy it first."
        return "shared_block_freed", f"{step.name!r} was given a block that was still in use. Count each block's users."


@fouls_fail()
def referee(start: Start, trace: Sequence[Sequence[Any]], blocks: int, block_size: int) -> None:
    """Hand the cache one step at a time, and read every sequence back after each."""
    [process] = start(1)
    steps, ledger = [Step._make(step) for step in trace], Ledger(blocks, block_size)
    process.send([blocks, block_size])
    for number, step in enumerate(steps, start=1):
        process.send([step, ledger.skips(step), [*ledger.after(step)], [*ledger.sequences]])
        outcome = process.receive(Outcome)
        try:
            if len(outcome.storage) != blocks * block_size:
                raise Foul("storage_resized", "`storage` has changed its size.")
            ledger.follow(step, outcome)
        except Foul as foul:
            before = ", ".join(f"`{earlier}`" for earlier in steps[max(0, number - 5) : number - 1])
            history = f"\nJust before it: {before}." if before else ""
            raise Foul(foul.cause, f"At step {number}, `{step}`, {foul}{history}") from None


def drive(make_cache: Callable[[np.ndarray], Any], line: Line) -> None:
    storage = np.full(line.receive(), NEVER_WRITTEN)
    cache = make_cache(storage)
    for number in itertools.count(1):
        fields, skipped, names_after, names_before = line.receive()
        step = Step._make(fields)
        try:
            refused = not skipped and _refuses(cache, step)
            names = names_before if refused else names_after
            tables = {name: [*map(operator.index, cache.table(name))] for name in names}
        except Exception as error:
            error.add_note(f"That was at step {number} of the trace, `{step}`.")
            raise
        line.send({"refused": refused, "tables": tables, "storage": storage.ravel().tolist()})


def _refuses(cache: Any, step: Step) -> bool:
    if step.verb == "release":
        cache.release(step.name)
    elif step.verb == "fork":
        cache.fork(step.name, step.argument)
    else:
        try:
            cache.append(step.name, list(step.argument))
        except MemoryError:
            return True
    return False
