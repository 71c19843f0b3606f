"""Refuse a Gluon kernel that uses what the card lacks. Triton's compiler would abort its whole process."""

import re

from autograder.cards import HOPPER
from autograder.findings import Site, fault
from autograder.plan import FILE_NAMES

_FROM_HOPPER, _TENSOR_MEMORY = range(HOPPER, 1000), range(100, 120)
# The starts of operations' names in Triton's IR, what they use, and the architectures that have it.
_FEATURES = (
    ("warp_group_dot", "wgmma", range(HOPPER, HOPPER + 1)),
    ("tc_gen5|tmem_", "tensor memory", _TENSOR_MEMORY),
    ("async_tma|tensormap_", "TMA", _FROM_HOPPER),
    ("barrier_expect", "an mbarrier's expected bytes", _FROM_HOPPER),
    ("fence_async_shared", "a proxy fence", _FROM_HOPPER),
    ("cluster_", "a cluster's barrier", _FROM_HOPPER),
)


def require_features(module: str, arch: int) -> None:
    """Raise a compile error at the first use of such a feature in a module's text."""
    for starts, feature, archs in _FEATURES:
        if arch not in archs and (use := re.search(rf"\bttng\.(?:{starts}).*", module)):
            note = f"{feature} needs sm_{archs[0]}{' or later' * (archs is _FROM_HOPPER)}"
            site = Site(part="python", line=_line(use[0], module), note=note)
            raise fault("compile_error", f"This card is sm_{arch}, and the Gluon kernel uses {feature}.", site)


def _line(text: str, module: str) -> int:
    """Return the innermost line of the answer among the locations that a text names, or 0."""
    if place := re.search(rf'{re.escape(FILE_NAMES["python"])}":(\d+)', text):
        return int(place[1])
    definitions = (re.search(rf"^{name} = (.*)", module, re.M) for name in re.findall(r"#loc\d*", text))
    return next(filter(None, (_line(each[1], module) for each in definitions if each)), 0)
