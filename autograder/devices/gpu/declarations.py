"""Which of a kernel's `__device__` variables a plan must look after."""

import re
from collections import Counter

from autograder.devices.simulator.parser import Declaration, parse
from autograder.plan import Kernel

_COMPILERS_OWN = ("$", "__")


def used_variables(kernel: Kernel) -> list[Declaration]:
    """Return the `__device__` variables that a kernel refers to.

    NVRTC also declares each file-level `constexpr` and never uses it. Restoring those would add to the timings.
    """
    if kernel.part != "cuda":
        return []
    mentions = Counter(re.findall(r"[\w.%$]+", re.sub(r'//.*|".*"', "", kernel.ptx)))
    return [
        declared
        for declared in parse(kernel.ptx, "cuda").variables.values()
        if declared.space == "global" and not declared.name.startswith(_COMPILERS_OWN) and mentions[declared.name] > 1
    ]
