"""Every form of WMMA and mma.sync, as kernels with small-integer data and the results that NumPy expects."""

from dataclasses import dataclass
from itertools import product

import numpy as np

C_TYPES = {
    "f16": "half",
    "bf16": "__nv_bfloat16",
    "tf32": "float",
    "f32": "float",
    "f64": "double",
    "s8": "signed char",
    "u8": "unsigned char",
    "s32": "int",
}
DTYPES = {"f16": "f2", "tf32": "f4", "f32": "f4", "f64": "f8", "s8": "i1", "u8": "u1", "s32": "i4"}
BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f64": 64, "s8": 8, "u8": 8, "s4": 4, "u4": 4, "b1": 1}
RANGES = {"s8": (-128, 128), "u8": (0, 256), "s4": (-8, 8), "u4": (0, 16), "b1": (0, 2)}
WMMA_HEADER = "#include <cuda_bf16.h>\n#include <mma.h>\nusing namespace nvcuda::wmma;\n"
INT_MAX = 2**31 - 1


@dataclass(frozen=True)
class Case:
    """The kernel `k` takes the inputs and then the output, and runs as one warp."""

    source: str
    inputs: list[np.ndarray]
    expected: np.ndarray


def encode(numbers, kind):
    """Whole numbers as the bytes of `kind`, packed along the last axis."""
    numbers = np.ascontiguousarray(numbers)
    if kind == "bf16":
        return (numbers.astype("f4").view("u4") >> 16).astype("u2").view("u1")
    if kind == "b1":
        return np.packbits(numbers, axis=-1, bitorder="little")
    if kind in ("s4", "u4"):
        return (numbers[..., ::2] & 15 | (numbers[..., 1::2] & 15) << 4).astype("u1")
    return numbers.astype(DTYPES[kind]).view("u1")


def draw(rng, kind, *shape):
    return rng.integers(*RANGES.get(kind, (-7, 8)), shape)


K16 = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
SUMS = [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32")]
WMMA_FORMS = [(*kinds, shape) for kinds in SUMS for shape in K16]
WMMA_FORMS += [("tf32", "f32", (16, 16, 8)), ("f64", "f64", (8, 8, 4))]
LAYOUTS = list(product(("row", "col"), repeat=2))
PITCH = 48  # of every matrix, which is the corner of 32 rows


def wmma_case(kind, sum_kind, shape):
    """All layouts, from global and from shared memory: out[i] = 2 (A B + C), where i counts those eight."""
    (m, n, k), rng = shape, np.random.default_rng(1)
    element, total = C_TYPES[kind], C_TYPES[sum_kind]
    sizes = f"{m}, {n}, {k}, {'precision::tf32' if kind == 'tf32' else element}"
    source = f"""{WMMA_HEADER}
template <class T> __device__ void copy(T* to, const T* from) {{
    #pragma unroll 1
    for (int i = threadIdx.x; i < 2 * {PITCH} * sizeof(T); i += 32) ((int4*)to)[i] = ((const int4*)from)[i];
    __syncwarp();
}}
template <class A, class B> __device__ void tile(
        const {element}* a, const {element}* b, const {total}* c, {total}* d, layout_t from, layout_t to) {{
    fragment<matrix_a, {sizes}, A> x;
    fragment<matrix_b, {sizes}, B> y;
    fragment<accumulator, {m}, {n}, {k}, {total}> z;
    load_matrix_sync(x, a, {PITCH});
    load_matrix_sync(y, b, {PITCH});
    load_matrix_sync(z, c, {PITCH}, from);
    mma_sync(z, x, y, z);
    for (int i = 0; i < z.num_elements; i++) z.x[i] = z.x[i] + z.x[i];
    store_matrix_sync(d, z, {PITCH}, to);
}}
__global__ void k(const void* a_, const void* b_, const void* c_, void* out) {{
    constexpr int N = 32 * {PITCH};
    __shared__ __align__(32) {element} sa[N], sb[N];
    __shared__ __align__(32) {total} sc[N], sd[N];
    auto a = (const {element}*)a_, b = (const {element}*)b_;
    auto c = (const {total}*)c_;
    auto d = ({total}*)out;
    copy(sa, a), copy(sb, b), copy(sc, c);
"""
    a, b, c = draw(rng, kind, 32, PITCH), draw(rng, kind, 32, PITCH), draw(rng, sum_kind, 32, PITCH)
    expected = np.zeros((8, 32, PITCH), int)
    for number, (first, second) in enumerate(LAYOUTS):
        call, layouts = f"tile<{first}_major, {second}_major>", f"mem_{second}_major, mem_{first}_major"
        source += f"""
    {call}(a, b, c, d + {number} * N, {layouts});
    copy(sd, d + {4 + number} * N);
    {call}(sa, sb, sc, sd, {layouts});
    __syncwarp();
    copy(d + {4 + number} * N, sd);"""
        result = 2 * (corner(a, first, m, k) @ corner(b, second, k, n) + corner(c, second, m, n))
        for matrix in expected[number::4]:
            corner(matrix, first, m, n)[:] = result
    return Case(source + "\n}", [encode(a, kind), encode(b, kind), encode(c, sum_kind)], encode(expected, sum_kind))


def corner(matrix, layout, rows, columns):
    return (matrix if layout == "row" else matrix.T)[:rows, :columns]


def fragment_source(kind, sum_kind, shape):
    """A kernel that shows `fragment.x`: out[fragment, lane, i], for A, B and C by rows and then by columns.

    Each element is its own index in the matrix as it would be stored without padding, modulo 256.
    """
    m, n, k = shape
    element = "precision::tf32" if kind == "tf32" else C_TYPES[kind]
    body = ""
    for number, (layout, role) in enumerate(product(("row", "col"), "abc")):
        lines, pitch = {"a": (m, k), "b": (k, n), "c": (m, n)}[role][:: 1 if layout == "row" else -1]
        if role == "c":
            stored, declared, rest = C_TYPES[sum_kind], f"accumulator, {m}, {n}, {k}, {C_TYPES[sum_kind]}", layout
        else:
            stored, declared, rest = C_TYPES[kind], f"matrix_{role}, {m}, {n}, {k}, {element}, {layout}_major", ""
        body += f"""{{
        __shared__ __align__(32) {stored} s[1024];
        fragment<{declared}> f;
        #pragma unroll 1
        for (int i = 0; i < {lines}; i++) s[32 * i + threadIdx.x] = ({stored})(int)(i * {pitch} + threadIdx.x & 255);
        __syncwarp();
        load_matrix_sync(f, s, 32{rest and f", mem_{rest}_major"});
        for (int i = 0; i < f.num_elements; i++) out[({number} * 32 + threadIdx.x) * 16 + i] = (int)f.x[i] & 255;
    }}"""
    return f"{WMMA_HEADER}__global__ void k(int* out) {{ {body} }}"


def _mma_forms():
    """Each is (shape, layouts, D, A, B, C, suffix)."""
    plain, forms = ("row", "col"), []
    for k in (8, 16):
        forms += [((16, 8, k), plain, d, a, a, d, "") for a, d in SUMS[:3]]
    forms += [((16, 8, k), plain, "f32", "tf32", "tf32", "f32", "") for k in (4, 8)]
    forms += [((8, 8, 4), plain, "f64", "f64", "f64", "f64", "")]
    for d, c in (("f16", "f16"), ("f32", "f16"), ("f32", "f32")):
        forms += [((8, 8, 4), layouts, d, "f16", "f16", c, "") for layouts in LAYOUTS]
    for bits in (8, 4, 1):
        kinds = list(product((f"s{bits}", f"u{bits}"), repeat=2)) if bits > 1 else [("b1", "b1")]
        suffixes = ("", ".satfinite") if bits > 1 else (".and.popc", ".xor.popc")
        shapes = [(8, 8, 128 // bits), (16, 8, 128 // bits), (16, 8, 256 // bits)]
        forms += [(shape, plain, "s32", *ab, "s32", end) for shape, ab, end in product(shapes, kinds, suffixes)]
    return forms


def opcode(form):
    (m, n, k), layouts, *kinds, suffix = form
    return f"m{m}n{n}k{k}." + ".".join((*layouts, *kinds)) + suffix


MMA_FORMS = {opcode(form): form for form in _mma_forms()}


def _held(form, role, kind):
    """(product, row, column) of each lane's elements, by the formulas of the PTX manual."""
    (m, n, k), layouts, _, a_kind, *_ = form
    lane = np.arange(32)[:, None]
    if (a_kind, k) == ("f16", 4):
        i, low, high = np.arange(8 if role == "c" else 4), lane % 4, 4 * (lane >= 16)
        if role == "a":
            place = (low + high, i) if layouts[0] == "row" else (i + high, low)
        elif role == "b":
            place = (low, i + high) if layouts[1] == "row" else (i, low + high)
        else:
            place = (low + high, i) if kind == "f16" else ((lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1))
        return lane // 4 % 4, *place
    group, member = lane >> 2, lane % 4
    if role == "c":
        i = np.arange(m * n // 32)
        return 0, group + 8 * (i >= 2), 2 * member + (i & 1)
    per_register = max(32 // BITS[kind], 1)
    register, i = np.divmod(np.arange((m if role == "a" else n) * k // 32), per_register)
    if role == "a":
        return 0, group + 8 * (register % 2), (member + 4 * (register // 2)) * per_register + i
    return 0, (member + 4 * register) * per_register + i, group


def mma_case(names):
    """One kernel for several forms. Each reads a lane's registers from 3 x 32 bytes, and writes D to 32."""
    rng, body = np.random.default_rng(2), ""
    inputs, expected = np.zeros((len(names), 32, 3, 32), "u1"), np.zeros((len(names), 32, 32), "u1")
    for number, name in enumerate(names):
        form = (m, n, k), _, d_kind, a_kind, b_kind, c_kind, suffix = MMA_FORMS[name]
        a, b, c = draw(rng, a_kind, 4, m, k), draw(rng, b_kind, 4, k, n), draw(rng, c_kind, 4, m, n)
        if d_kind == "s32":  # sums that overflow, both ways
            c[:, 0], c[:, 1] = INT_MAX - abs(c[:, 0]), -INT_MAX + abs(c[:, 1])
        d = c + ((a[..., None] ^ b[:, None]).sum(axis=2) if "xor" in suffix else a @ b)
        d = d.clip(-INT_MAX - 1, INT_MAX) if suffix == ".satfinite" else d
        operands = zip((d, a, b, c), "cabc", (d_kind, a_kind, b_kind, c_kind), strict=True)
        groups, bound = [], []
        for slot, (matrix, role, kind) in enumerate(operands):
            held = encode(matrix[_held(form, role, kind)], kind)
            (inputs[number, :, slot - 1] if slot else expected[number])[:, : held.shape[1]] = held
            cast, letter = {"f64": ("double", "d"), "f32": ("float", "f")}.get(kind, ("int", "r"))
            start = f"in + {number * 3072 + 32 * slot - 32} + 96 * t" if slot else f"out + {number * 1024} + 32 * t"
            registers = range(held.shape[1] // (8 if kind == "f64" else 4))
            groups.append("{" + ",".join(f"%{sum(map(len, bound)) + i}" for i in registers) + "}")
            bound.append([f'"{"" if slot else "="}{letter}"((({cast}*)({start}))[{i}])' for i in registers])
        results, sources = ", ".join(bound[0]), ", ".join(bound[1] + bound[2] + bound[3])
        body += f'asm volatile("mma.sync.aligned.{name} {", ".join(groups)};" : {results} : {sources});\n'
    source = f"__global__ void k(unsigned char* in, unsigned char* out) {{ int t = threadIdx.x;\n{body}}}"
    return Case(source, [inputs], expected)


DOUBLE_MMA = """
#define MMA(mode, i) asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64." #mode " {%0,%1}, {%2}, {%3}, {%4,%5};" \\
    : "=d"(d[64 * i + 2 * t]), "=d"(d[64 * i + 2 * t + 1]) : "d"(a[t]), "d"(bt[t]), "d"(c[2 * t]), "d"(c[2 * t + 1]));
__global__ void k(const double* a, const double* bt, const double* c, double* d) {
    int t = threadIdx.x;
    MMA(rn, 0) MMA(rz, 1) MMA(rm, 2) MMA(rp, 3)
}"""


def double_inputs():
    rng = np.random.default_rng(3)
    return [rng.standard_normal((8, columns)) for columns in (4, 4, 8)]
