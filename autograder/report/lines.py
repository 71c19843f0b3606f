"""The simulator's counts, in words, beside the source lines that caused them."""

from collections.abc import Sequence
from dataclasses import dataclass

from autograder.counters import Counters, Counts
from autograder.report.numbers import counted

_BUSY_LINE = 0.1  # of a plan's instructions


@dataclass(frozen=True)
class Excerpt:
    place: str
    code: str
    note: str


def counted_lines(counters: Counters, source: Sequence[str], with_instructions: bool = False) -> tuple[Excerpt, ...]:
    """Describe each line that has counts. `with_instructions` adds the share of the lines that run the most."""
    scale = with_instructions / max(counters.instructions, 1)
    lines = ((line, counts) for line, counts in sorted(counters.lines.items()) if 0 < line <= len(source))
    notes = {line: _describe(counts, scale * counts.instructions) for line, counts in lines}
    return tuple(Excerpt(f"line {n}", source[n - 1].strip(), note) for n, note in notes.items() if note)


def _describe(counts: Counts, instruction_share: float) -> str:
    parts = [
        f"{counted(requests, f'global {verb} request')}, {counted(sectors / requests, 'sector')} each"
        for verb, requests, sectors in (
            ("load", counts.global_load_requests, counts.global_load_sectors),
            ("store", counts.global_store_requests, counts.global_store_sectors),
        )
        if requests
    ]
    if shared := counts.shared_load_requests + counts.shared_store_requests:
        conflicts = counted(counts.shared_bank_conflicts / shared, "bank conflict")
        parts.append(f"{counted(shared, 'shared request')}, {conflicts} each")
    events = (
        (counts.global_atomics + counts.shared_atomics, "atomic", ""),
        (counts.shuffles, "shuffle", ""),
        (counts.barriers, "barrier", ""),
        (counts.divergent_branches, "divergent branch", "divergent branches"),
        (counts.tensor_core_instructions, "tensor-core instruction", ""),
        (counts.overlapped_copy_bytes, "byte copied during MMAs", "bytes copied during MMAs"),
    )
    parts += [counted(*event) for event in events if event[0]]
    if instruction_share >= _BUSY_LINE:
        parts.append(f"{instruction_share:.0%} of the instructions")
    return "; ".join(parts)
