"""The words in which a race in global memory is reported."""

from typing import Literal

from autograder.plan import Part

ADDS, READS, UPDATES, WRITES = "adds to", "reads", "updates", "writes"

Missing = Literal["release", "wait", "acquire"]  # the part of a handover between blocks

HANDOVER_ADVICE: dict[Missing, dict[Part, str]] = {
    "release": {
        "cuda": "To hand data to another block, write it, then call __threadfence(), then __syncthreads() if other "
        "threads wrote some, and only then signal with the atomic or the flag.",
        "python": "To hand data to another program, store it, call tl.debug_barrier() so that all its threads have, "
        "and only then signal with an atomic that has the default `sem` and `scope`.",
    },
    "wait": {
        "cuda": "One thread goes ahead though it has not seen the other's signal. Wait in a loop for that very flag, "
        "and call __threadfence(). If one thread waits for its whole block, put __syncthreads() after that.",
        "python": "One program goes ahead though it has not seen the other's signal. Wait in a loop for that flag.",
    },
    "acquire": {
        "cuda": "This block saw the writer's signal, but a plain load may still find an old copy in its SM's cache. "
        "Call __threadfence() after the wait, or wait with an acquiring load.",
        "python": "This program saw the writer's signal, but a load may still find an old copy in its SM's cache. "
        "Wait with an atomic that has the default `sem` and `scope`.",
    },
}


def explanation(verbs: set[str], blocks_differ: bool, is_triton: bool) -> tuple[str, str]:
    """Return the start of the message, and the advice for a kernel whose blocks do not signal."""
    unit = "program" if is_triton else "block" if blocks_differ else "thread"
    two = "Two elements of one store" if is_triton and not blocks_differ else f"Two {unit}s"
    atomic, position = ("tl.atomic_add", "tl.program_id") if is_triton else ("atomicAdd", "blockIdx")
    if verbs == {WRITES}:
        index = position if blocks_differ else "its own offset" if is_triton else "threadIdx"
        combine = f"use {atomic}" if blocks_differ else "reduce them first and store the result once"
        advice = f"If each has a result of its own, check that the index uses {index}. To combine results, {combine}."
        return f"{two} write different values to the same element of", advice
    if verbs == {READS, WRITES}:
        order = "write to another array" if blocks_differ else "put __syncthreads() between the two"
        advice = f"To add to an element that others add to, use {atomic}. Otherwise check the indices, or {order}."
    elif WRITES in verbs:
        advice = f"No {unit} is sure to run first. Set the starting value in the launcher, with `zero_()` or `fill_()`."
    else:
        advice = f"A sum over all {unit}s is complete only when the kernel ends. Read it in a second kernel."
    if not blocks_differ and verbs != {READS, WRITES}:
        advice += " __syncthreads() between the two is enough only if no other block adds to that element."
    return f"{two} race on", advice
