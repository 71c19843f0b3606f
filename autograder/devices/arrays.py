"""Run a plan on a person's own NumPy arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from autograder.devices.base import Memory, as_bytes, fresh_scratch
from autograder.plan import Plan


@contextmanager
def in_place(plan: Plan, arrays: Mapping[str, np.ndarray]) -> Iterator[Memory]:
    """Yield the plan's memory. What the kernels change in it reaches `arrays`, unless they fault."""
    memory = {name: as_bytes(np.array(array, order="C")) for name, array in arrays.items()}
    yield memory | fresh_scratch(plan)
    for name, array in arrays.items():
        if not np.array_equal(memory[name], as_bytes(np.ascontiguousarray(array))):
            array[...] = memory[name].view(array.dtype).reshape(array.shape)
