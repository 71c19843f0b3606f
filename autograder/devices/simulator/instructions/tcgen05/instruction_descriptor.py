"""The instruction descriptor: the 32 bits that give a tcgen05.mma its shape, its types and its operands' layout."""

from dataclasses import dataclass
from functools import lru_cache

from autograder.devices.simulator.descriptors import DEPTH_BYTES
from autograder.devices.simulator.values import DTYPES, UnsupportedError

_NARROW = {0: "e4m3", 1: "e5m2", 3: "e2m3", 4: "e3m2", 5: "e2m1"}
# By kind: the codes of the types of A and B, and of the sums. The scaled kinds have no field for the latter.
KINDS = {
    "f16": ({0: "f16", 1: "bf16"}, {0: "f16", 1: "f32"}),
    "tf32": ({2: "tf32"}, {1: "f32"}),
    "i8": ({0: "u8", 1: "s8"}, {2: "s32"}),
    "f8f6f4": (_NARROW, {0: "f16", 1: "f32"}),
    "mxf8f6f4": (_NARROW, {}),
    "mxf4": ({1: "e2m1"}, {}),
    "mxf4nvf4": ({1: "e2m1"}, {}),
}


class InvalidDescriptorError(Exception):
    """The descriptor disagrees with its instruction. The arguments say how, and what would be right."""


@dataclass(frozen=True)
class Operand:
    kind: str
    is_mn_major: bool
    first_scale: int  # the byte of a cell at which a row's scales start


@dataclass(frozen=True)
class Product:
    """A decoded instruction descriptor. M and N are those of a whole pair."""

    m: int
    n: int
    a: Operand
    b: Operand
    sums: str
    scale: str  # the type of the block scales, if there are any
    scales: int  # in each row of A and B
    is_packed: bool  # two FP4 elements to a byte
    negates: bool
    saturates: bool

    @property
    def k(self) -> int:
        return 2 * DEPTH_BYTES if self.is_packed else DEPTH_BYTES // DTYPES[self.a.kind].itemsize


@lru_cache(maxsize=256)
def decode(bits: int, kind: str, group: int, scales: int, a_is_shared: bool) -> Product:
    """Decode the descriptor of an MMA. Raises InvalidDescriptorError, and UnsupportedError."""

    def field(at: int, width: int = 1) -> int:
        return (bits >> at) % (1 << width)

    def type_of(name: str, at: int, width: int, types: dict[int, str]) -> str:
        if (code := field(at, width)) not in types:
            choices = ", ".join(f"{number} for {each.upper()}" for number, each in types.items())
            raise InvalidDescriptorError(
                f"the type of {name} is {code}, which kind::{kind} does not have",
                f"With this kind, bits {at} to {at + width - 1} are {choices}.",
            )
        return types[code]

    inputs, sums = KINDS[kind]
    product = Product(
        m=field(24, 5) << 4,
        n=field(17, 6) << 3,
        a=Operand(type_of("A", 7, 3, inputs), bool(field(15)), field(29, 2) if scales else 0),
        b=Operand(type_of("B", 10, 3, inputs), bool(field(16)), field(4, 2) if scales else 0),
        sums=type_of("the sums", 4, 2, sums) if sums else "f32",
        scale=("ue8m0" if field(23) else "ue4m3") if scales else "",
        scales=scales,
        is_packed=kind.startswith("mxf4"),
        negates=field(13) != field(14),
        saturates=bool(field(3)),
    )
    if field(2):
        raise InvalidDescriptorError("it marks A as sparse", "Clear bit 2. Only tcgen05.mma.sp takes a sparse A.")
    if product.is_packed and field(31):
        raise InvalidDescriptorError("it asks for K = 96, which a B200 lacks", "Clear bit 31, for K = 64.")
    _check_shape(product, kind, group)
    _check_operands(product, kind, a_is_shared)
    if scales and product.m // group == 64:
        advice = "For a pair, M counts the rows of both blocks. If each has 128, M is 256."
        raise UnsupportedError("a block-scaled tcgen05.mma with M = 128 on a pair of blocks", advice)
    return product


def _check_shape(product: Product, kind: str, group: int) -> None:
    heights = (128,) if product.scales and group == 1 else (64 * group, 128 * group)
    if product.m not in heights:
        raise InvalidDescriptorError(
            f"M is {product.m}",
            f"With kind::{kind} and cta_group::{group}, M is {' or '.join(map(str, heights))}. Bits 24 to 28 hold "
            "M / 16, and for a pair M counts the rows of both blocks.",
        )
    is_coarse = product.b.is_mn_major and DTYPES[product.b.kind].itemsize == 1
    step = 8 * group * (2 if is_coarse or (kind == "i8" and product.n * group > 32) else 1)
    if product.n not in range(step, 257, step):
        raise InvalidDescriptorError(
            f"N is {product.n}", f"Here N is a multiple of {step} up to 256, and bits 17 to 22 hold N / 8."
        )


def _check_operands(product: Product, kind: str, a_is_shared: bool) -> None:
    a, b = product.a, product.b
    for is_wrong, problem, remedy in (
        (
            kind == "f16" and product.sums == "f16" and "bf16" in (a.kind, b.kind),
            "it asks for FP16 sums of BF16 products",
            "Set bit 4, for FP32 sums.",
        ),
        (
            product.is_packed and (a.is_mn_major or b.is_mn_major),
            f"it transposes an operand, which kind::{kind} cannot",
            "Clear bits 15 and 16, and store both A and B with K along their rows.",
        ),
        (
            a.is_mn_major and not a_is_shared,
            "it transposes an A that is in tensor memory",
            "Clear bit 15. In tensor memory, each lane holds one row of A.",
        ),
        (
            product.scale == "ue4m3" and product.scales != 4,
            "it gives E4M3 scales to blocks of 32 elements",
            "For UE8M0 scales set bit 23. For NVFP4's E4M3 scales use kind::mxf4nvf4 with .block16.",
        ),
        (
            product.scales and (a.first_scale % product.scales or b.first_scale % product.scales),
            f"the scales of A and B start at bytes {a.first_scale} and {b.first_scale} of their cells",
            f"One MMA reads {product.scales} scales of each row, so bits 29 to 30 and 4 to 5 hold multiples of that. "
            "The scaled kinds have no field for the type of the sums.",
        ),
    ):
        if is_wrong:
            raise InvalidDescriptorError(problem, remedy)
    if kind == "tf32" and (a.is_mn_major or b.is_mn_major):
        raise UnsupportedError("a tcgen05.mma on MN-major TF32")
