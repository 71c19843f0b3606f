"""The instruction table: what the linker, the flow analysis, the slices and the scheduler know of each instruction.

A row is found by the longest run of an opcode's first words, so `cp.async.bulk` overrides `cp.async`. What an
instruction computes is in its family's module, under `instructions/`.
"""

from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Literal

Pipe = Literal["alu", "fma", "special", "memory", "tensor", "tma", "control"]


class Trait(Flag):
    NONE = 0
    BLOCKS = auto()  # it can make its threads wait for others, and so starts a basic block
    BRANCHES = auto()  # it ends a basic block
    CONVERGES = auto()  # the lanes of a warp, or those in its mask, run it together
    ORDERS = auto()  # it helps to order accesses, so a slice that reads shared memory must keep it
    READS_SHARED = auto()  # it reads shared memory without an address operand, as through a descriptor
    TENSOR_MEMORY = auto()  # its addresses are in tensor memory


@dataclass(frozen=True)
class Spec:
    """`roles` has a letter for each operand, and any further operands are read.

    A register is read (r), written (w), or both (x). The memory at an address is loaded (L), stored (S), updated (U),
    used as an mbarrier (B), or left alone (r).
    """

    roles: str
    pipe: Pipe
    arch: int = 80  # the first architecture that has it
    traits: Trait = Trait.NONE
    last_arch: int = 1000

    @cached_property
    def trait_names(self) -> frozenset[str | None]:
        """Asking a Flag for its members is slow."""
        return frozenset(trait.name for trait in self.traits)

    def role(self, position: int) -> str:
        return self.roles[position : position + 1] or "r"


_BLOCKS, _BRANCHES, _CONVERGES, _ORDERS = Trait.BLOCKS, Trait.BRANCHES, Trait.CONVERGES, Trait.ORDERS
_ROWS = {
    "add sub addc subc min max neg abs sad copysign testp setp set selp slct mov cvta isspacep": Spec("w", "alu"),
    "and or xor not cnot lop3 shl shr shf prmt bfe bfi vabsdiff4 createpolicy activemask": Spec("w", "alu"),
    "mul mad madc mul24 mad24 fma dp4a dp2a": Spec("w", "fma"),
    "div rem rcp sqrt rsqrt ex2 lg2 sin cos tanh cvt popc clz bfind brev fns": Spec("w", "special"),
    "bra brx ret exit": Spec("", "control", traits=_BRANCHES),
    "call trap nanosleep unsupported": Spec("", "control"),
    "membar fence": Spec("", "control"),
    # Memory
    "ld ldu": Spec("wL", "memory"),
    "st": Spec("S", "memory"),
    "atom": Spec("wU", "memory"),
    "red": Spec("U", "memory"),
    "prefetch prefetchu applypriority touch": Spec("", "memory"),
    # Warps and barriers
    "shfl vote redux match": Spec("w", "memory", traits=_CONVERGES),
    "elect": Spec("w", "control", 90, _CONVERGES),
    "bar.warp": Spec("", "control", traits=_CONVERGES | _ORDERS),
    "bar.sync barrier.sync": Spec("", "control", traits=_BLOCKS | _ORDERS),
    "bar.red barrier.red": Spec("w", "control", traits=_BLOCKS | _ORDERS),
    "bar.arrive barrier.arrive": Spec("", "control", traits=_ORDERS),
    "mbarrier.init mbarrier.inval cp.async.mbarrier.arrive": Spec("B", "memory", traits=_ORDERS),
    "mbarrier.arrive mbarrier.arrive_drop": Spec("wB", "memory", traits=_ORDERS),
    "mbarrier.expect_tx mbarrier.complete_tx": Spec("B", "memory", 90, _ORDERS),
    "mbarrier.test_wait": Spec("wB", "memory", traits=_BLOCKS | _ORDERS),
    "mbarrier.try_wait": Spec("wB", "memory", 90, _BLOCKS | _ORDERS),
    "mbarrier.pending_count": Spec("w", "alu"),
    # Clusters
    "mapa getctarank": Spec("w", "alu", 90),
    "barrier.cluster.arrive": Spec("", "control", 90, _ORDERS),
    "barrier.cluster.wait": Spec("", "control", 90, _BLOCKS | _ORDERS),
    # Asynchronous copies
    "cp.async.ca cp.async.cg": Spec("SL", "memory"),
    "cp.async.commit_group cp.async.wait_group cp.async.wait_all": Spec("", "control", traits=_ORDERS),
    "cp.async.bulk cp.reduce.async.bulk": Spec("SLrB", "tma", 90),
    "cp.async.bulk.tensor cp.reduce.async.bulk.tensor": Spec("SLB", "tma", 90),
    "cp.async.bulk.commit_group cp.async.bulk.wait_group": Spec("", "control", 90, _ORDERS),
    "cp.async.bulk.prefetch": Spec("", "tma", 90),
    "st.async red.async": Spec("SrB", "memory", 90),
    "tensormap.replace": Spec("S", "memory", 90),
    "tensormap.cp_fenceproxy": Spec("SL", "memory", 90, _CONVERGES),
    "fence.proxy": Spec("", "control"),
    "fence.proxy.tensormap::generic griddepcontrol": Spec("", "control", 90),
    # Tensor cores
    "mma wmma.mma": Spec("w", "tensor", traits=_CONVERGES),
    "ldmatrix wmma.load": Spec("wL", "memory", traits=_CONVERGES),
    "wmma.store": Spec("S", "memory", traits=_CONVERGES),
    "stmatrix": Spec("S", "memory", 90, _CONVERGES),
    "movmatrix": Spec("w", "memory", traits=_CONVERGES),
    "wgmma.mma_async": Spec("x", "tensor", 90, _BLOCKS | Trait.READS_SHARED, last_arch=90),
    "wgmma.wait_group": Spec("", "control", 90, _BLOCKS | _ORDERS, last_arch=90),
    "wgmma.fence wgmma.commit_group": Spec("", "control", 90, _ORDERS, last_arch=90),
    "wgmma.touch wgmma.unfenced setmaxnreg.dec": Spec("", "control", 90),
    "setmaxnreg.inc": Spec("", "control", 90, _BLOCKS),
    # Tensor memory
    "tcgen05.alloc": Spec("S", "control", 100, _BLOCKS | _CONVERGES | _ORDERS, last_arch=100),
    "tcgen05.dealloc": Spec("", "control", 100, _BLOCKS | _CONVERGES | _ORDERS, last_arch=100),
    "tcgen05.relinquish_alloc_permit": Spec("", "control", 100, _CONVERGES, last_arch=100),
    "tcgen05.mma": Spec("U", "tensor", 100, Trait.READS_SHARED | Trait.TENSOR_MEMORY, last_arch=100),
    "tcgen05.cp": Spec("S", "tensor", 100, Trait.READS_SHARED | Trait.TENSOR_MEMORY, last_arch=100),
    "tcgen05.ld": Spec("wL", "memory", 100, _CONVERGES | Trait.TENSOR_MEMORY, last_arch=100),
    "tcgen05.st": Spec("S", "memory", 100, _CONVERGES | Trait.TENSOR_MEMORY, last_arch=100),
    "tcgen05.commit": Spec("B", "control", 100, _ORDERS, last_arch=100),
    "tcgen05.wait::ld tcgen05.wait::st": Spec("", "control", 100, _CONVERGES, last_arch=100),
    "tcgen05.fence::before_thread_sync tcgen05.fence::after_thread_sync": Spec("", "control", 100, last_arch=100),
}
TABLE = {name: spec for names, spec in _ROWS.items() for name in names.split()}
UNKNOWN = Spec("w", "control")


def look_up(opcode: str) -> str:
    """Return the key of an opcode's row, or "" if the table has none."""
    words = opcode.split(".")
    if words[0] in ("bar", "barrier") and words[1:2] == ["cta"]:  # optional, and without effect
        del words[1]
    return next((key for end in range(len(words), 0, -1) if (key := ".".join(words[:end])) in TABLE), "")
