"""tcgen05 as Gluon compiles it, against NumPy: the shapes, swizzles and pairs that only Gluon lets a test choose."""

import inspect

import numpy as np
import pytest
from simulator.corpus.formats import FORMATS, scaled
from simulator.on_b200 import run_on_b200
from simulator.test_wgmma import places, shared_layout, small_integers
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout, get_tmem_reg_layout, mbarrier
from triton.experimental.gluon.language.nvidia.hopper import cluster

from autograder.findings import AnswerError


@gluon.jit
def through_tensor_memory(a, out, ROWS: gl.constexpr, STORED: gl.constexpr, LOADED: gl.constexpr):
    element: gl.constexpr = a.dtype.element_ty
    layout: gl.constexpr = TensorMemoryLayout([ROWS, 32], 32 // element.primitive_bitwidth)
    storing: gl.constexpr = get_tmem_reg_layout(element, [ROWS, 32], layout, 4, STORED)
    loading: gl.constexpr = get_tmem_reg_layout(element, [ROWS, 32], layout, 4, LOADED)
    cells = blackwell.allocate_tensor_memory(element, [ROWS, 32], layout)
    cells.store(gl.load(a + places(ROWS, 32, storing)))
    gl.store(out + places(ROWS, 32, loading), cells.load(loading))


@pytest.mark.parametrize(
    ("rows", "dtype", "stored", "loaded"),
    [
        (128, np.float32, "32x32b", "16x64b"),
        (128, np.float32, "16x64b", "16x128b"),
        (128, np.float32, "16x256b", "32x32b"),
        (64, np.float32, "16x32bx2", "16x256b"),
        (64, np.float16, "16x128b", "16x32bx2"),
    ],
)
def test_what_one_shape_stores_another_loads(rows, dtype, stored, loaded):
    """Halves have a cell each, so they are unpacked and packed. With 64 rows, Gluon turns 32x32b into 16x32bx2."""
    a, out = np.arange(rows * 32).astype(dtype), np.zeros(rows * 32, dtype)
    packing = ".*pack::16b" * (dtype == np.float16)
    emits = [f"st.sync.aligned.{stored}{packing}", f"ld.sync.aligned.{loaded}{packing}"]
    stored, loaded = (shape.replace("16x32bx2", "32x32b") for shape in (stored, loaded))
    run_on_b200(through_tensor_memory, emits, a=a, out=out, ROWS=rows, STORED=stored, LOADED=loaded)
    np.testing.assert_array_equal(out, a)


@gluon.jit
def new_barrier():
    barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(barrier, count=1)
    return barrier


@gluon.jit
def copied(a, out, WIDTH: gl.constexpr, TILE: gl.constexpr):
    layout: gl.constexpr = TensorMemoryLayout([128, WIDTH], 1)
    held: gl.constexpr = get_tmem_reg_layout(gl.float32, [128, WIDTH], layout, 4)
    values, done = gl.load(a + places(128, WIDTH, held)), new_barrier()
    tile = gl.allocate_shared_memory(gl.float32, [128, WIDTH], TILE, values)
    cells = blackwell.allocate_tensor_memory(gl.float32, [128, WIDTH], layout)
    blackwell.fence_async_shared()
    blackwell.tcgen05_copy(tile, cells)
    blackwell.tcgen05_commit(done)
    mbarrier.wait(done, 0)
    gl.store(out + places(128, WIDTH, held), cells.load(held))


@pytest.mark.parametrize(
    ("shape", "width", "layout"),
    [
        ("128x256b", 32, gl.NVMMASharedLayout(128, 32, 2)),
        ("128x128b", 4, gl.SharedLinearLayout([[0, 1], [0, 2], *([1 << bit, 0] for bit in range(7))])),
    ],
)
def test_a_copy_brings_a_tile_from_shared_memory(shape, width, layout):
    a, out = np.arange(128 * width, dtype=np.float32), np.zeros(128 * width, np.float32)
    run_on_b200(copied, [f"cp.*{shape}"], a=a, out=out, WIDTH=width, TILE=layout)
    np.testing.assert_array_equal(out, a)


@gluon.jit
def product(a, b, out, A_LAYOUT: gl.constexpr, B_LAYOUT: gl.constexpr, WAITS: gl.constexpr):
    blocked: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    layout: gl.constexpr = TensorMemoryLayout([128, 64], 1)
    held: gl.constexpr = get_tmem_reg_layout(gl.float32, [128, 64], layout, 4)
    left = gl.allocate_shared_memory(gl.float16, [128, 64], A_LAYOUT, gl.load(a + places(128, 64, blocked)))
    right = gl.allocate_shared_memory(gl.float16, [64, 64], B_LAYOUT, gl.load(b + places(64, 64, blocked)))
    sums, done = blackwell.allocate_tensor_memory(gl.float32, [128, 64], layout), new_barrier()
    blackwell.fence_async_shared()
    blackwell.tcgen05_mma(left, right, sums, use_acc=False, mbarriers=[done])
    if WAITS:
        mbarrier.wait(done, 0)
    gl.store(out + places(128, 64, held), sums.load(held))


def run_product(swizzle, mn_major, waits=True):
    a, b, out = small_integers(128, 64), small_integers(64, 64), np.zeros((128, 64), np.float32)
    left, right = shared_layout(128, 64, swizzle, mn_major), shared_layout(64, 64, swizzle, not mn_major)
    run_on_b200(product, ["tcgen05.mma"], a=a, b=b, out=out, A_LAYOUT=left, B_LAYOUT=right, WAITS=waits)
    return out, a.astype(float) @ b


@pytest.mark.parametrize("mn_major", [False, True])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_gluons_descriptors_give_the_product(swizzle, mn_major):
    np.testing.assert_array_equal(*run_product(swizzle, mn_major))


@gluon.jit
def scaled_from_tensor_memory(a, b, sa, sb, out):
    layout: gl.constexpr = TensorMemoryLayout([128, 128], 1)
    of_scales: gl.constexpr = blackwell.TensorMemoryScalesLayout()
    held: gl.constexpr = get_tmem_reg_layout(gl.float32, [128, 128], layout, 4)
    codes = gl.load(a + places(128, 128, get_tmem_reg_layout(a.dtype.element_ty, [128, 128], layout, 4)))
    scales = places(128, 4, get_tmem_reg_layout(gl.uint8, [128, 4], of_scales, 4))
    left = blackwell.allocate_tensor_memory(a.dtype.element_ty, [128, 128], layout, codes)
    right = gl.allocate_shared_memory(b.dtype.element_ty, [128, 128], gl.NVMMASharedLayout(128, 8, 2))
    right.store(gl.load(b + places(128, 128, held)))
    of_left = blackwell.allocate_tensor_memory(gl.uint8, [128, 4], of_scales, gl.load(sa + scales))
    of_right = blackwell.allocate_tensor_memory(gl.uint8, [128, 4], of_scales, gl.load(sb + scales))
    sums, done = blackwell.allocate_tensor_memory(gl.float32, [128, 128], layout), new_barrier()
    blackwell.fence_async_shared()
    blackwell.tcgen05_mma_scaled(
        left, right.permute([1, 0]), sums, of_left, of_right, "e4m3", "e4m3", use_acc=False, mbarriers=[done]
    )
    mbarrier.wait(done, 0)
    gl.store(out + places(128, 128, held), sums.load(held))


def test_a_scaled_product_takes_its_a_from_tensor_memory():
    a, b = small_integers(2, 128 * 128, dtype=FORMATS["e4m3"])
    sa, sb = np.random.default_rng(0).integers(125, 130, (2, 512), np.uint8)
    out = np.zeros((128, 128), np.float32)
    run_on_b200(scaled_from_tensor_memory, [r"kind::mxf8f6f4\S* \[[^\]]*\], \["], a=a, b=b, sa=sa, sb=sb, out=out)
    left, right = (scaled(data.view(np.uint8), "e4m3", scales, "e8m0", 128) for data, scales in ((a, sa), (b, sb)))
    np.testing.assert_array_equal(out, left @ right.T)


def test_sums_loaded_with_no_wait_are_found_with_their_mma():
    with pytest.raises(AnswerError) as caught:
        run_product(128, False, waits=False)
    lines, first = inspect.getsourcelines(product.fn)
    named = [lines[site.line - first] for site in caught.value.finding.sites]
    assert all(word in line for word, line in zip(("sums.load", "tcgen05_mma("), named, strict=True))


@gluon.jit
def pair_product(a, b, out, M: gl.constexpr):
    by_rows: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], cga_layout=[[1, 0]])
    by_columns: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0], cga_layout=[[0, 1]])
    layout: gl.constexpr = TensorMemoryLayout([M // 2, 128], 1, cta_split_num=[2, 1], two_ctas=True)
    held: gl.constexpr = get_tmem_reg_layout(gl.float32, [M, 128], layout, 4, cga_layout=[[1, 0]])
    left = gl.allocate_shared_memory(gl.float16, [M, 64], gl.NVMMASharedLayout(128, 16, 2, cga_layout=[[1, 0]]))
    right = gl.allocate_shared_memory(gl.float16, [64, 128], gl.NVMMASharedLayout(128, 16, 2, cga_layout=[[0, 1]]))
    left.store(gl.load(a + places(M, 64, by_rows)))
    right.store(gl.load(b + places(64, 128, by_columns)))
    sums, done = blackwell.allocate_tensor_memory(gl.float32, [M, 128], layout), mbarrier.allocate_mbarrier()
    mbarrier.init(done, count=1)
    blackwell.fence_async_shared(cluster=True)
    cluster.arrive()
    cluster.wait()
    blackwell.tcgen05_mma(left, right, sums, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, 0)
    gl.store(out + places(M, 128, held), sums.load(held))


@pytest.mark.parametrize("rows", [128, 256])
def test_a_pair_of_blocks_gives_the_product(rows):
    a, b, out = small_integers(rows, 64), small_integers(64, 128), np.zeros((rows, 128), np.float32)
    run_on_b200(pair_product, ["mma.cta_group::2"], 1, {"num_ctas": 2}, a=a, b=b, out=out, M=rows)
    np.testing.assert_array_equal(out, a.astype(float) @ b)
