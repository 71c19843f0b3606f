"""The cards that the simulator can play, as data."""

from dataclasses import dataclass

from autograder.plan import Target

HOPPER = 90  # the first architecture with clusters and tensor maps
BLACKWELL = 100  # the first with FP4 instructions
DEFAULT_CARD = "h100"
# The architectures that the simulator plays beside a GPU. Beside any other it plays the first, whose code runs on all.
SIMULATED_ARCHS = (80, 86, 89, HOPPER, BLACKWELL, 120)


@dataclass(frozen=True)
class Card:
    name: str  # as a report shows it
    arch: int  # 80 for sm_80
    sm_count: int
    shared_limit: int  # bytes of shared memory that one block can have

    @property
    def target(self) -> Target:
        """What a launcher sees when the simulator plays this card."""
        return Target(arch=self.arch, sm_count=self.sm_count, shared_limit=self.shared_limit, simulated=True)


# By the name that `--card` takes, oldest first.
CARDS = {
    "a100": Card("A100", arch=80, sm_count=108, shared_limit=163 << 10),
    "h100": Card("H100", arch=HOPPER, sm_count=132, shared_limit=227 << 10),
    "b200": Card("B200", arch=BLACKWELL, sm_count=148, shared_limit=227 << 10),
    "rtx5090": Card("RTX 5090", arch=120, sm_count=170, shared_limit=99 << 10),
}


def card_named(name: str | None = None) -> Card:
    """Return the card of this name, in either case, or the default card for None."""
    key = DEFAULT_CARD if name is None else str(name).strip().lower()
    if key not in CARDS:
        raise ValueError(f"There is no simulated card named {name!r}; choose one of {', '.join(CARDS)}.")
    return CARDS[key]


def card_of(name: str, gpu: Target) -> Card:
    """Return the card that stands for a real GPU: its SMs and limits, and its architecture if that is simulated."""
    arch = gpu.arch if gpu.arch in SIMULATED_ARCHS else SIMULATED_ARCHS[0]
    return Card(name, arch, gpu.sm_count, gpu.shared_limit)


def how_to_choose(name: str, *others: str) -> str:
    """Return the advice for an answer that needs the card of this name, or one of the others."""
    *first, last = (CARDS[key].name for key in (name, *others))
    having, which = (f"{', '.join(first)} and {last} have", "the first") if first else (f"{last} has", "it")
    return (
        f"The {having} what this card lacks. To simulate {which}, pass "
        f'card="{name}" to setup, check or simulate, or --card {name} on the command line.'
    )


def advice_for_more(arch: int = 0, shared_bytes: int = 0) -> str:
    """Return how to choose the first card that has this architecture and shared memory, or "" if none has."""
    enough = (name for name, card in CARDS.items() if card.arch >= arch and card.shared_limit >= shared_bytes)
    return next(map(how_to_choose, enough), "")
