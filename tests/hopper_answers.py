"""Small answers that use tensor maps and clusters. Each has the launcher `f(x, out)`, and doubles a float32 matrix."""

from autograder.answer import Answer

TMA_KERNEL = r"""
#include <cuda.h>
__global__ void twice(int rows, const __grid_constant__ CUtensorMap from, float* out, int columns) {
    __shared__ alignas(1024) float tile[8][32];
    __shared__ alignas(8) unsigned long long arrived;
    unsigned barrier = __cvta_generic_to_shared(&arrived), to = __cvta_generic_to_shared(tile);
    int top = blockIdx.y * 8, left = blockIdx.x * 32;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(barrier));
        asm volatile("fence.proxy.async;" ::: "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" :: "r"(barrier) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];"
                     :: "r"(to), "l"(&from), "r"(left), "r"(top), "r"(barrier) : "memory");
    }
    __syncthreads();
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier) : "memory");
    int row = threadIdx.x / 32, column = threadIdx.x % 32;
    if (top + row < rows && left + column < columns)
        out[(top + row) * columns + left + column] = 2 * tile[row][column ^ (4 * row)];  // the 128-byte swizzle
}"""
TMA = Answer(
    cuda=TMA_KERNEL,
    python="""from autograder import kernels
def f(x, out):
    rows, columns = x.shape
    tiles = kernels.tensor_map(x, (8, 32), swizzle=128)
    kernels.twice(((columns + 31) // 32, (rows + 7) // 8), 256, (rows, tiles, out, columns))
""",
)

# The blocks take turns with two maps in global memory, of which the second starts a box further right.
MAPS_IN_MEMORY = Answer(
    cuda=TMA_KERNEL.replace("const __grid_constant__ CUtensorMap from", "const CUtensorMap* maps").replace(
        '"l"(&from), "r"(left)', '"l"(maps + blockIdx.x % 2), "r"(int(left - blockIdx.x % 2 * 32))'
    ),
    python=TMA.python.replace(
        "kernels.tensor_map(x, (8, 32), swizzle=128)",
        "[kernels.tensor_map(part, (8, 32), swizzle=128) for part in (x, x[:, 32:])]",
    ),
)

# Each block stores what the next one in its cluster has loaded.
_CLUSTER_KERNEL = """
#include <cooperative_groups.h>
__global__ void %s twice(const float* x, float* out, int n) {
    __shared__ float loaded[128];
    auto cluster = cooperative_groups::this_cluster();
    int own = blockIdx.x * 128 + threadIdx.x, rank = cluster.block_rank(), next = (rank + 1) %% %d;
    loaded[threadIdx.x] = own < n ? x[own] : 0;
    cluster.sync();
    int other = own + (next - rank) * 128;
    if (other < n) out[other] = 2 * cluster.map_shared_rank(loaded, next)[threadIdx.x];
    cluster.sync();
}"""


def clustered(size, declared):
    launcher = f"""from autograder import kernels
def f(x, out):
    blocks = -(-x.numel() // (128 * {size})) * {size}
    kernels.twice(blocks, 128, (x, out, x.numel()){"" if declared else f", cluster={size}"})
"""
    return Answer(cuda=_CLUSTER_KERNEL % (f"__cluster_dims__({size})" if declared else "", size), python=launcher)


_TRITON = "import torch\nimport triton\nimport triton.language as tl\n"
_GRID = "[triton.cdiv(x.shape[0], 16), triton.cdiv(x.shape[1], 32)]"


HOST_DESCRIPTORS = Answer(
    python=f"""{_TRITON}from triton.tools.tensor_descriptor import TensorDescriptor
@triton.jit
def twice(x, out):
    corner = [tl.program_id(0) * 16, tl.program_id(1) * 32]
    out.store(corner, 2 * x.load(corner))
def f(x, out):
    twice{_GRID}(TensorDescriptor.from_tensor(x, [16, 32]), TensorDescriptor.from_tensor(out, [16, 32]))
"""
)


def device_descriptors(allocator="lambda size, *_: torch.empty(size, dtype=torch.int8, device='cuda')"):
    return Answer(
        python=f"""{_TRITON}{f"triton.set_allocator({allocator})" if allocator else ""}
@triton.jit
def twice(x_ptr, out_ptr, rows, columns):
    x = tl.make_tensor_descriptor(x_ptr, [rows, columns], [columns, 1], [16, 32])
    out = tl.make_tensor_descriptor(out_ptr, [rows, columns], [columns, 1], [16, 32])
    corner = [tl.program_id(0) * 16, tl.program_id(1) * 32]
    out.store(corner, 2 * x.load(corner))
def f(x, out):
    twice{_GRID}(x, out, *x.shape)
"""
    )


TWO_CTAS = Answer(
    python=f"""{_TRITON}
@triton.jit
def twice(x, out, n):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + places, 2 * tl.load(x + places, places < n), places < n)
def f(x, out):
    twice[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), num_ctas=2)
"""
)

GLUON = Answer(
    python=f"""import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
@gluon.jit
def twice(x, out):
    corner = [gl.program_id(0) * 16, gl.program_id(1) * 32]
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], x.layout)
    arrived = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(arrived, count=1)
    mbarrier.expect(arrived, 2048)
    tma.async_copy_global_to_shared(x, corner, arrived, tile)
    mbarrier.wait(arrived, 0)
    tile.store(2 * tile.load(gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])))
    fence_async_shared()
    tma.async_copy_shared_to_global(out, corner, tile)
    tma.store_wait(0)
def f(x, out):
    layout = gl.NVMMASharedLayout.get_default_for([16, 32], gl.float32)
    twice{_GRID}(*(TensorDescriptor.from_tensor(tensor, [16, 32], layout) for tensor in (x, out)))
"""
)

ANSWERS = {
    "tensor_map": TMA,
    "maps_in_memory": MAPS_IN_MEMORY,
    "cluster_of_2": clustered(2, declared=False),
    "cluster_of_16": clustered(16, declared=False),
    "cluster_dims": clustered(4, declared=True),
    "host_descriptors": HOST_DESCRIPTORS,
    "device_descriptors": device_descriptors(),
    "no_allocator": device_descriptors(None),
    "num_ctas": TWO_CTAS,
    "gluon": GLUON,
}

_MATRIX = {"element": "float16", "sizes": (64, 64), "strides": (128,), "box": (64, 8), "element_strides": (1, 1)}
_CUBE = {"sizes": (16, 8, 8), "strides": (32, 256), "box": (16, 8, 8), "element_strides": (1, 1, 1)}


def _of_rank(rank):
    return {"sizes": (8,) * rank, "box": (8,) + (1,) * (rank - 1), "element_strides": (1,) * rank} | {
        "strides": tuple(16 * 8**axis for axis in range(rank - 1))
    }


def layout(**changes):
    """The fields of a TensorMap, innermost dimension first."""
    plain = {"start": {"buffer": "x", "offset": 0}, "interleave": 0, "swizzle": 0, "l2_promotion": 0, "fill": "zero"}
    return plain | _MATRIX | changes


# Changes to a map that the driver accepts, and changes that it refuses, with words of the reason.
ACCEPTED = [
    {},
    _of_rank(1),
    _of_rank(5),
    {"swizzle": 128, "l2_promotion": 256, "fill": "nan"},
    {"swizzle": 128, "box": (8, 8)},
    {"box": (256, 256)},
    {"sizes": (1 << 32, 1), "strides": (1 << 33,)},
    {"element_strides": (1, 8)},
    {"start": {"buffer": "x", "offset": 16}},
    _CUBE | {"interleave": 32, "swizzle": 32},
    _CUBE | {"interleave": 32, "swizzle": 64},  # cuda.h forbids it, and the driver does not
]
REFUSED = [
    (_of_rank(6), "1 to 5"),
    ({"sizes": (64, 0)}, "dimension of the tensor is 0"),
    ({"sizes": (64, (1 << 32) + 1)}, "dimension of the tensor"),
    ({"strides": (136,)}, "136 bytes"),
    ({"strides": (1 << 40,)}, "below 2"),
    ({"box": (64, 257)}, "box is 257"),
    ({"box": (64, 0)}, "box is 0"),
    ({"box": (4, 8)}, "8 bytes"),
    ({"element_strides": (1, 9)}, "element stride is 9"),
    ({"swizzle": 64}, "more than the 64"),
    ({"start": {"buffer": "x", "offset": 8}}, "no multiple of 16"),
    ({"interleave": 16}, "at least 3"),
    ({"element": "uint16", "fill": "nan"}, "NaN"),
]
