"""tcgen05 as Triton compiles it, against NumPy. The compiler chooses every descriptor and layout.

Each test names the instructions that it is evidence for, and docs/blackwell.md lists them.
"""

import numpy as np
import pytest
import triton
import triton.language as tl
from simulator.corpus.formats import FORMATS, decoded, scaled
from simulator.corpus.wgmma_kernels import tile
from simulator.on_b200 import B200, run_on_b200
from simulator.simulating import memory_of
from simulator.test_bulk_slices import storages
from simulator.triton_compiling import triton_plan

from autograder.cards import CARDS
from autograder.devices.base import fresh_scratch
from autograder.devices.simulator.footprint import Footprint, Marks
from autograder.devices.simulator.launch import Grid, Session
from autograder.devices.simulator.program import load_program

SIDE = 128


def codes(kind, *shape):
    """Return bytes with all the finite codes of a format, where E2M1 has two to a byte."""
    finite = np.arange(256) if kind == "e2m1" else np.flatnonzero(np.isfinite(decoded(np.arange(256), kind)))
    return np.random.default_rng(shape).choice(finite, shape).astype(np.uint8)


def small(*shape):
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(np.int8)


def require_product(out, left, right):
    """Each MMA rounds its sums to FP32, and nothing else is inexact."""
    assert (np.abs(out - left @ right.T) <= 1e-6 * (np.abs(left) @ np.abs(right.T))).all()


@triton.jit
def product(a, b, out, M: tl.constexpr, N: tl.constexpr, A: tl.constexpr, B: tl.constexpr, MN_MAJOR: tl.constexpr):
    left = tl.load(tile(a, 64, M)).T if MN_MAJOR else tl.load(tile(a, M, 64))
    right = tl.load(tile(b, 64, N)) if MN_MAJOR else tl.load(tile(b, N, 64)).T
    are_codes: tl.constexpr = A.primitive_bitwidth == 8
    left, right = left.to(A, bitcast=are_codes), right.to(B, bitcast=are_codes)
    tl.store(tile(out, M, N), tl.dot(left, right, out_dtype=out.dtype.element_ty))


def run_product(a, b, types, dtype, emits, mn_major=False):
    out = np.zeros((len(a), len(b)), dtype)
    a, b = (np.ascontiguousarray(each.T if mn_major else each) for each in (a, b))
    shape = {"M": out.shape[0], "N": out.shape[1], "MN_MAJOR": mn_major}
    run_on_b200(product, emits, a=a, b=b, out=out, A=types[0], B=types[1], **shape)
    return out


@pytest.mark.parametrize(
    ("kind", "element", "sums", "rows", "mn_major"),
    [
        ("f16", tl.float16, np.float16, 128, False),
        ("f16", tl.bfloat16, np.float32, 64, True),
        ("tf32", tl.float32, np.float32, 128, False),
    ],
    ids=str,
)
def test_a_dot_gives_the_product(kind, element, sums, rows, mn_major):
    a, b = small(rows, 64), small(32, 64)
    out = run_product(a, b, [element] * 2, sums, [f"kind::{kind}"], mn_major)
    np.testing.assert_array_equal(out, a.astype(int) @ b.T)


def test_a_dot_of_all_fp8_codes_gives_the_product():
    a, b = codes("e4m3", SIDE, 64), codes("e5m2", 32, 64)
    out = run_product(a, b, [tl.float8e4nv, tl.float8e5], np.float32, ["kind::f8f6f4"], mn_major=True)
    require_product(out, decoded(a, "e4m3"), decoded(b, "e5m2"))


@triton.jit
def chained(a, b, out):
    left, right = tl.load(tile(a, 128, 32)).to(tl.float16), tl.load(tile(b, 32, 32)).to(tl.float16)
    tl.store(tile(out, 128, 32), tl.dot(tl.dot(left, right.T).to(tl.float16), right))


def test_a_second_dot_takes_its_a_from_tensor_memory():
    a, b, out = small(SIDE, 32), small(32, 32), np.zeros((SIDE, 32), np.float32)
    run_on_b200(chained, [r"kind::f16 \[[^\]]*\], \["], a=a, b=b, out=out)
    np.testing.assert_array_equal(out, a.astype(int) @ b.T @ b)


@triton.jit
def operand(data, scales, rows, first, start, KIND: tl.constexpr, GROUP: tl.constexpr, FORM: tl.constexpr):
    """Load 128 rows of 256 elements, of 512, with their scales. Descriptors take those in blocks of 128 x 4."""
    width: tl.constexpr = 128 if KIND == "e2m1" else 256
    groups: tl.constexpr = 256 // GROUP
    if FORM == "pointers":
        own = first + tl.arange(0, 128)[:, None]
        values = tl.load(data + (2 * own + start) * width + tl.arange(0, width)[None, :])
        factors = tl.load(scales + (2 * own + start) * groups + tl.arange(0, groups)[None, :])
    else:
        matrix = tl.make_tensor_descriptor(data, [rows, 2 * width], [2 * width, 1], [128, width])
        blocks = tl.make_tensor_descriptor(
            scales,
            [1, rows // 128, groups // 2, 2, 256],
            [2 * rows * groups, 256 * groups, 512, 256, 1],
            [1, 1, groups // 4, 2, 256],
        )
        values, factors = matrix.load([first, start * width]), blocks.load([0, first // 128, start * groups // 4, 0, 0])
        factors = factors.reshape(1, groups // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(128, groups)
    return values, factors


@triton.jit
def scaled_product(a, b, sa, sb, out, steps, A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr, FORM: tl.constexpr):
    first, total = 128 * tl.program_id(0), tl.zeros([128, 128], tl.float32)
    for step in tl.range(steps, num_stages=2, warp_specialize=FORM == "specialized"):
        left, of_left = operand(a, sa, 256, first, step, A, GROUP, FORM)
        right, of_right = operand(b, sb, 128, 0, step, B, GROUP, FORM)
        total = tl.dot_scaled(left, of_left, A, right.T, of_right, B, total)
    tl.store(tile(out + 128 * first, 128, 128), total)


def blocked(scales):
    return np.ascontiguousarray(scales.reshape(len(scales) // SIDE, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4))


@pytest.mark.parametrize(
    ("form", "types", "group", "emits"),
    [
        ("pointers", ("e2m1", "e2m1"), 16, ["kind::mxf4nvf4", "tcgen05.st"]),
        ("descriptors", ("e2m1", "e2m1"), 16, ["kind::mxf4nvf4", "warpx4.32x128b"]),
        ("specialized", ("e2m1", "e2m1"), 16, ["kind::mxf4nvf4", "warpx4.32x128b", "setmaxnreg"]),
        ("rtx5090", ("e2m1", "e2m1"), 16, ["mma.sync.*kind::mxf4nvf4", "cp.async.bulk.tensor"]),
        ("pointers", ("e2m1", "e2m1"), 32, [r"kind::mxf4\."]),
        ("descriptors", ("e4m3", "e5m2"), 32, ["kind::mxf8f6f4", "warpx4.32x128b"]),
        ("descriptors", ("e4m3", "e2m1"), 32, ["kind::mxf8f6f4", r"replace.tile.elemtype.*, 0xe;"]),
    ],
    ids=[
        "nvfp4_pointers",
        "nvfp4_descriptors",
        "nvfp4_specialized",
        "nvfp4_rtx5090",
        "mxfp4",
        "mxfp8",
        "fp8_by_padded_fp4",
    ],
)
def test_a_scaled_dot_of_all_codes_gives_the_product(form, types, group, emits):
    out, args, matrices = np.zeros((2 * SIDE, SIDE), np.float32), {}, []
    scale, lowest, highest = ("e4m3", 0, 127) if group == 16 else ("e8m0", 120, 135)
    for name, kind, rows in zip("ab", types, out.shape, strict=True):
        scales = np.random.default_rng(rows).integers(lowest, highest, (rows, 512 // group), np.uint8)
        args[name] = codes(kind, rows, 256 if kind == "e2m1" else 512)
        matrices.append(scaled(args[name].ravel(), kind, scales.ravel(), scale, rows))
        args[f"s{name}"] = (scales if form == "pointers" else blocked(scales)).view(
            FORMATS[scale] if group == 16 else np.uint8
        )
    args = {name: args[name] for name in ("a", "b", "sa", "sb")}
    args |= {"out": out, "steps": 2, "A": types[0], "B": types[1], "GROUP": group, "FORM": form}
    run_on_b200(scaled_product, emits, 2, card=CARDS.get(form, B200), **args)
    require_product(out, *matrices)


@triton.jit
def persistent(a, b, out, tiles, k, ROWS: tl.constexpr, SPECIALIZED: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [ROWS * tiles, k], [k, 1], [ROWS, 64])
    right = tl.make_tensor_descriptor(b, [k, 128], [128, 1], [64, 128])
    result = tl.make_tensor_descriptor(out, [ROWS * tiles, 128], [128, 1], [ROWS, 128])
    for own in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True, warp_specialize=SPECIALIZED):
        total = tl.zeros([ROWS, 128], tl.float32)
        for start in range(0, k, 64):
            total = tl.dot(left.load([ROWS * own, start]), right.load([start, 0]), total)
        result.store([ROWS * own, 0], total)


@pytest.mark.parametrize(
    ("rows", "blocks", "emits"),
    [(128, 1, ["setmaxnreg", "brx.idx"]), (256, 2, ["tcgen05.mma", "reqnctapercluster 2"])],
    ids=["warp_specialized", "two_blocks"],
)
def test_a_persistent_kernel_gives_the_product(rows, blocks, emits):
    a, b = small(5 * rows, 320).astype(np.float16), small(320, SIDE).astype(np.float16)
    out, options = np.zeros((len(a), SIDE), np.float32), {"num_ctas": blocks}
    run_on_b200(persistent, emits, 2, options, a=a, b=b, out=out, tiles=5, k=320, ROWS=rows, SPECIALIZED=blocks == 1)
    np.testing.assert_array_equal(out, a.astype(float) @ b)


@pytest.fixture(scope="module")
def specialized():
    a, b, out = np.ones((5 * SIDE, 320), np.float16), np.ones((320, SIDE), np.float16), np.zeros((5 * SIDE, SIDE), "f4")
    args = {"a": a, "b": b, "out": out, "tiles": 5, "k": 320, "ROWS": SIDE, "SPECIALIZED": True}
    plan = triton_plan(persistent, 2, args, {"num_ctas": 1}, B200.target)
    return plan, memory_of(args) | fresh_scratch(plan)


@pytest.mark.parametrize(("criterion", "touched"), [("loads", ["a", "b"]), ("stores", ["out"])])
def test_a_slice_of_a_specialized_kernel_marks_all_that_it_touches(specialized, criterion, touched):
    (plan, memory), footprint = specialized, Footprint(Marks(), ())
    session = Session.on(plan, storages(memory), B200.target)
    session.observers = [lambda _: footprint]
    Grid(plan.steps[0], session, criterion).run(np.arange(2), np.ones(2, np.int64), 1e9, checked=False)
    counts = [np.count_nonzero(footprint.marks[name]) * plan.buffers[name].itemsize for name in touched]
    assert counts == [plan.buffers[name].nbytes for name in touched]


@pytest.mark.parametrize("criterion", ["loads", "stores", "branches"])
def test_a_slice_of_a_specialized_kernel_copies_no_tiles(specialized, criterion):
    kernel = specialized[0].launches[0].kernel
    program = load_program(kernel.ptx, kernel.entry, "python", B200.arch, criterion)
    assert [each.opcode for block in program.blocks for each in block.body if each.spec.pipe == "tma"] == []
