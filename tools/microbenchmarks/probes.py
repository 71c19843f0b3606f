"""The list of microbenchmarks: for each, a kernel of this folder and how it is launched."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

SMS = 132
KB, MB, GB = 1 << 10, 1 << 20, 1 << 30
MOTIONS = {"read": "1,false", "write": "0,true", "copy": "1,true", "add": "2,true"}
OPERATIONS = {
    "FFMA": "fma.rn.f32 %0, %0, %1, %2",
    "FADD": "add.f32 %0, %0, %1",
    "FMNMX": "max.f32 %0, %0, %1; min.f32 %0, %0, %2",
    "FSETP+FSEL": "setp.lt.f32 p, %0, %1; selp.f32 %0, %2, %1, p",
    "IMAD": "mad.lo.u32 %0, %0, %1, %2",
    "IMAD.WIDE": "mov.b64 d, {%0, %1}; mad.wide.u32 d, %0, %2, d; mov.b64 {_, %0}, d",
    "IMAD.HI": "mul.hi.u32 %0, %0, %1",
    "IADD3": "add.u32 %0, %0, %1; add.u32 %0, %0, %2",
    "LOP3": "lop3.b32 %0, %0, %1, %2, 0xe8",
    "SHF": "shf.l.wrap.b32 %0, %0, %1, %2",
    "PRMT": "prmt.b32 %0, %0, %1, %2",
    "VIMNMX": "max.s32 %0, %0, %1; min.u32 %0, %0, %2",
    "IDP": "dp4a.s32.s32 %0, %1, %2, %0",
    "POPC": "popc.b32 %0, %0",
    "HFMA2": "fma.rn.f16x2 %0, %0, %1, %2",
    "HMUL2": "mul.rn.f16x2 %0, %0, %1",
    "HFMA2.BF16": "fma.rn.bf16x2 %0, %0, %1, %2",
    "HADD2.F32": "mov.b32 {h, g}, %0; cvt.f32.f16 %0, g",
    "F2FP": "cvt.rn.f16x2.f32 %0, %0, %1",
    "F2F": "cvt.rn.f16.f32 h, %0; mov.b32 %0, {h, h}",
    "F2FP.E4M3": "cvt.rn.satfinite.e4m3x2.f32 h, %0, %1; cvt.rn.f16x2.e4m3x2 %0, h",
    "F2FP.UNPACK": "mov.b32 {h, g}, %0; cvt.rn.f16x2.e4m3x2 %0, h",
    "I2FP": "cvt.rn.f32.s32 %0, %0",
    "I2F": "mov.b32 {h, g}, %0; cvt.rn.f32.s16 %0, g",
    "F2I": "cvt.rzi.s32.f32 %0, %0",
    "MUFU": "ex2.approx.ftz.f32 %0, %0",
    "DFMA": "mov.b64 d, {%1, %0}; fma.rn.f64 d, d, d, d; fma.rn.f64 d, d, d, d; mov.b64 {_, %0}, d",
    "SHFL": "shfl.sync.bfly.b32 %0, %0, 1, 31, -1",
    "REDUX": "redux.sync.add.u32 %0, %0, -1; xor.b32 %0, %0, %2",
    "VOTE": "setp.lt.u32 p, %0, %1; vote.sync.ballot.b32 %0, p, -1",
}
# Two operations that take the sum of their times share a pipe.
PAIRS = [
    *product(("FFMA", "IMAD", "LOP3"), ("IDP", "HFMA2", "HADD2.F32", "F2FP", "F2FP.UNPACK", "I2FP", "PRMT", "MUFU")),
    ("FFMA", "IMAD"), ("FFMA", "LOP3"), ("IMAD", "LOP3"), ("MUFU", "F2FP"), ("MUFU", "I2F"), ("MUFU", "I2FP"),
]  # fmt: skip
_FOUR, _ALL = "{%0,%1,%2,%3}", "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}"
WARP_MMAS = {
    "f16": f"m16n8k16.row.col.f32.f16.f16.f32 {_ALL}",
    "f16 k8": f"m16n8k8.row.col.f32.f16.f16.f32 {_FOUR}, {{%4,%5}}, {{%8}}, {_FOUR}",
    "f16 sums": "m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1}",
    "tf32": f"m16n8k8.row.col.f32.tf32.tf32.f32 {_ALL}",
    "s8": f"m16n8k32.row.col.s32.s8.s8.s32 {_ALL}",
}


@dataclass(frozen=True)
class Probe:
    name: str
    file: str
    kernel: str
    blocks: int = SMS
    threads: int = 1024
    settings: dict[str, int] = field(default_factory=dict)  # the fields of `Settings` in common.cuh
    defines: str = ""
    shared: int = 0
    calls: int = 2  # in the timed graph
    apart: int = 0  # bytes between the buffers of one call and the next, so that the L2 holds none of them
    fill: int = 0  # bytes that are cleared before each launch
    launches: int = 1


def all_probes() -> Iterator[Probe]:
    for family in (_launches, _dram, _patterns, _l2, _l1, _latencies, _copies, _atomics, _on_chip, _pipes, _tensor):
        yield from family()


def _stream(name: str, motion: str, width: int, unroll: int, warps: int, nbytes: int, passes: int = 1,
            l1: bool = True, lane: int = 0, threads: int = 0, shared: int = 0, **settings: int) -> Probe:  # fmt: skip
    """Return a grid-stride loop over about `nbytes` of each array. Its name ends with the bytes that it spans."""
    lane, threads = lane or width, threads or min(32 * warps // SMS, 256) or 32 * warps
    steps = max(nbytes // (32 * lane * warps * unroll), 1) * unroll
    settings = {"lane_stride": lane, "warp_stride": 32 * lane, "step_stride": 32 * lane * warps, **settings}
    kernel = f"stream<{width},{unroll},{MOTIONS[motion]},{str(l1).lower()}>"
    span = 32 * lane * warps * steps
    calls, apart = (2, 0) if passes > 1 else (min(max(GB // span, 2), 64), span)
    settings = {"steps": steps, "passes": passes, **settings}
    return Probe(name, "memory", kernel, warps * 32 // threads, threads, settings, "", shared, calls, apart)


def _launches() -> Iterator[Probe]:
    for blocks, threads, shared in product((1, SMS, 8 * SMS), (32, 256, 1024), (0, 200 * KB)):
        yield Probe(f"launch {blocks}x{threads} {shared}", "memory", "empty<0>", blocks, threads, {}, "", shared, 32)
    for nbytes, launches in product((4, 32 * KB, MB, 16 * MB, 64 * MB), (0, 1)):
        name = f"fill {nbytes} {launches}"
        yield Probe(name, "memory", "empty<0>", calls=16, apart=64 * MB, fill=nbytes, launches=launches)
    for threads, shared in product((32, 64, 128, 256, 512, 1024), (0, 32 * KB, 200 * KB)):
        yield Probe(f"blocks {threads} {shared}", "memory", "empty<0>", 1000 * SMS, threads, shared=shared)
        name = f"turnover {threads} {shared}"
        yield Probe(name, "memory", "spin<0>", 256 * SMS, threads, {"steps": 2000}, shared=shared)


def _dram() -> Iterator[Probe]:
    for motion, (width, unroll) in product(MOTIONS, ((1, 1), (4, 1), (4, 4), (4, 16), (16, 1), (16, 4), (16, 8))):
        for warps in (1, 2, 4, 8, 16, 32, 64):
            nbytes = min(256 * MB, width * unroll * warps * 4 * MB)
            yield _stream(f"dram {motion} {width}x{unroll} {warps}", motion, width, unroll, warps * SMS, nbytes)
        for threads in (32, 128, 256, 1024):
            name, warps = f"once {motion} {width}x{unroll} {threads}", min(256 * MB // (32 * width * unroll), 2 * MB)
            tiles = {"warp_stride": 32 * width * unroll, "step_stride": 32 * width}
            yield _stream(name, motion, width, unroll, warps, 0, threads=threads, **tiles)
    for motion, megabytes in product(MOTIONS, (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)):
        name, tiles = f"size {motion} {megabytes}", {"warp_stride": 2048, "step_stride": 512}
        yield _stream(name, motion, 16, 4, megabytes * 512, 0, threads=256, **tiles)
    for motion, blocks in product(("read", "write", "copy"), (1, 8, 32, 64)):
        yield _stream(f"few {motion} {blocks}", motion, 16, 4, 32 * blocks, 4 * MB * blocks, threads=1024)
    for shared in (0, 100 * KB, 200 * KB, 227 * KB):
        yield _stream(f"carved {shared}", "read", 16, 8, 32 * SMS, 256 * MB, threads=1024, shared=shared)


def _patterns() -> Iterator[Probe]:
    """Yield streams that use part of each cache line, and streams in which each lane or group has a row of its own."""
    for motion, lane in product(("read", "write"), (8, 16, 32, 64, 128, 256, 512)):
        yield _stream(f"sparse {motion} {lane}", motion, 4, 4, 64 * SMS, 512 * MB, lane=lane)
    for motion, width, group, row, warps in product(
        ("read", "write"), (4, 16), (0, 1, 2, 3, 5), (32 * KB, 32 * KB + 128), (256, 2048, 8192)
    ):
        rows = 32 >> group
        if warps * rows * row <= GB + 8 * MB:
            pattern = {"group": group, "group_stride": row, "warp_stride": rows * row, "step_stride": width << group}
            name = f"rows {motion} {width} {1 << group} {row} {warps}"
            probe = _stream(name, motion, width, 4, warps, 0, steps=8 * KB // (width << group), **pattern)
            yield Probe(**vars(probe) | {"calls": 4, "apart": 8 * KB})
    for motion, width, group, warps in product(("read", "write"), (4, 16), (0, 1, 2, 3, 4), (8192,)):
        # Neighbouring warps share each row, as in a transpose.
        row, rows = warps * width << group, 32 >> group
        pattern = {"group": group, "group_stride": row, "warp_stride": width << group, "step_stride": rows * row}
        yield _stream(f"columns {motion} {width} {1 << group}", motion, width, 4, warps, 256 * MB, **pattern)


def _l2() -> Iterator[Probe]:
    for motion, megabytes in product(("read", "write"), (4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 96)):
        yield _stream(f"l2 size {motion} {megabytes}", motion, 16, 1, 64 * SMS, megabytes * MB + 512 * KB, 32, False)
    for megabytes in (4, 8, 16, 20, 24, 28, 32, 40, 48):  # eight SMs read each byte
        pattern = {"warp_mask": 511, "step_stride": 256 * KB, "steps": 4 * megabytes}
        yield _stream(f"l2 shared {megabytes}", "read", 16, 4, 4096, 0, 8, False, threads=1024, **pattern)
    for streams, group in product((1, 4, 16, 64), (1, 2, 3)):  # many SMs read the same rows of tiles, as in a GEMM
        rows = 32 >> group
        pattern = {"warp_mask": 8 * streams - 1, "warp_stride": rows * 2 * KB, "step_stride": 16 << group}
        pattern |= {"group": group, "group_stride": 2 * KB, "steps": 128 >> group}
        yield _stream(f"l2 tiles {streams} {16 << group}", "read", 16, 4, 32 * SMS, 0, 64, False, **pattern)
    for motion, (width, unroll), warps in product(("read", "write"), ((4, 1), (4, 4), (16, 4)), (1, 4, 16, 32, 64)):
        yield _stream(f"l2 {motion} {width}x{unroll} {warps}", motion, width, unroll, warps * SMS, 16 * MB, 16, False)
    for motion, lane in product(("read", "write"), (8, 16, 32, 64, 128)):
        yield _stream(f"l2 sparse {motion} {lane}", motion, 4, 4, 32 * SMS, 17 * MB, 64, False, lane)
    for motion, lane in product(("read", "write"), (16, 32, 128)):
        yield _stream(f"l2 one sm {motion} {lane}", motion, 16, 4, 32, 2 * MB, 8, False, lane, 1024)
    for motion in ("read", "write"):
        yield _stream(f"l2 one line {motion}", motion, 4, 4, 32 * SMS, 0, 16, False, warp_mask=0, step_stride=0)


def _l1() -> Iterator[Probe]:
    for width, lane in product((1, 4, 8, 16), (0, 1, 4, 8, 16, 32, 64, 128, 144, 132, 160, 256, 512, 4096, 32 * KB)):
        if lane % width == 0:
            settings = {"steps": 64, "passes": 32, "lane_stride": lane}
            yield Probe(f"l1 {width} {lane}", "memory", f"stream<{width},8,1,false,true>", settings=settings)
    for width, group, stride in product((4, 16), (1, 2, 3, 4), (16 * KB, 16 * KB + 32, 16 * KB + 64)):
        settings = {"steps": 64, "passes": 32, "lane_stride": width, "group": group, "group_stride": stride}
        name = f"l1 groups {width} {1 << group} {stride}"
        yield Probe(name, "memory", f"stream<{width},8,1,false,true>", settings=settings)
    for kilobytes, lane, shared in product((32, 64, 128, 192, 224, 256, 320, 512), (16, 128), (0, 100 * KB)):
        pattern = {"warp_mask": 7, "step_stride": 256 * lane, "steps": kilobytes * 4 // lane or 1}
        name = f"l1 size {kilobytes} {lane} {shared}"
        yield _stream(name, "read", 16, 1, 8 * SMS, 0, 64, True, lane, 256, shared, **pattern)


def _latencies() -> Iterator[Probe]:
    for name, l1, steps, stride, passes in (
        ("l1", "true", 256, 128, 2),
        ("l2", "false", 2048, 4224, 2),
        ("dram", "true", 2048, 4224, 1),
        ("next sector", "true", 2048, 32, 1),
        ("next line", "true", 2048, 128, 1),
    ):
        for lane in (0, 4, 16 * MB + 128)[: 3 if name in ("l2", "dram") else 2]:
            settings = {"steps": steps, "step_stride": stride, "passes": passes, "lane_stride": lane}
            yield Probe(f"latency {name} {lane}", "memory", f"chase<{l1}>", 1, 32, settings, calls=32, apart=33 * MB)


def _copies() -> Iterator[Probe]:
    for level, (nbytes, passes) in {"dram": (256 * MB, 1), "l2": (16 * MB, 16)}.items():
        for width, stages, warps in product((4, 16), (1, 2, 4), (1, 4, 8, 16)):
            name = f"async {level} {width} {stages} {warps}"
            probe = _stream(name, "read", width, 4, warps * SMS, nbytes, passes)
            yield Probe(**vars(probe) | {"kernel": f"copy_async<{width},{stages}>", "shared": 16 * KB})
        for size, stages in product((KB, 4 * KB, 16 * KB), (1, 2, 4, 8)):
            steps = max(min(nbytes // (SMS * size), 512), 1)
            settings = {"steps": steps, "passes": passes, "warp_stride": size, "step_stride": SMS * size}
            name, kernel = f"bulk {level} {size} {stages}", f"copy_bulk<{size},{stages}>"
            yield Probe(name, "memory", kernel, SMS, 32, settings, "", KB + size * stages, 2, nbytes * (passes == 1))


def _atomics() -> Iterator[Probe]:
    spreads = {
        "one address": {},
        "one line": {"lane_stride": 8},
        "address a warp": {"warp_stride": 8},
        "line a warp": {"warp_stride": 128},
        "coalesced": {"lane_stride": 4, "warp_stride": 128},
        "scattered": {"lane_stride": 32, "warp_stride": 1024},
        "stream": {"lane_stride": 4, "warp_stride": 128, "step_stride": 4096 * SMS},
    }
    kinds = ("FLOAT", "INTEGER", "RETURNED", "MAXIMUM", "HALF2", "DOUBLE", "FENCED")
    for kind, lanes, (spread, pattern) in product(kinds, (1, 32), spreads.items()):
        if kind != "DOUBLE" or pattern.get("lane_stride") != 4:
            settings = {"steps": 256 if spread == "stream" else 64 if pattern else 8, **pattern}
            name, kernel = f"atomic {kind} {lanes} {spread}", f"atomics<{kind},{lanes}>"
            yield Probe(name, "memory", kernel, settings=settings, apart=256 * MB)
    for kind in ("RETURNED", "FENCED"):
        yield Probe(f"latency atomic {kind}", "memory", f"atomics<{kind},1>", 1, 32, {"steps": 256})


def _on_chip() -> Iterator[Probe]:
    def probe(name: str, kernel: str, threads: int = 1024, steps: int = 1024, **settings: int) -> Probe:
        shared = 16 * KB * kernel.startswith("shared")
        return Probe(name, "on_chip", kernel, SMS, threads, {"steps": steps, **settings}, shared=shared)

    for motion, width in (*product(("LOAD", "STORE"), (4, 8, 16)), ("LOAD", 1), ("MATRIX", 16), ("MATRIX_STORE", 16)):
        kernel = f"shared_memory<{motion},{width},false>"
        for lane in (0, 1, 2, 4, 8):
            yield probe(f"shared {motion} {width} stride {lane}", kernel, lane_stride=lane * width)
        for group, lane, stride in product((1, 2, 3, 4), (0, 1, 2), (0, 1, 2, 8)):
            if motion == "LOAD" and width > 4 and bool(lane) != bool(stride):
                name = f"shared {motion} {width} groups {1 << group} {lane} {stride}"
                yield probe(name, kernel, group=group, lane_stride=lane * width, group_stride=stride * width)
        if motion in ("LOAD", "MATRIX"):
            yield probe(f"latency shared {motion} {width}", kernel.replace("false", "true"), 32, lane_stride=width)
            yield probe(f"shared {motion} {width} one warp", kernel, 32, lane_stride=width)
    for motion, lane, threads in product(("ADD_INTEGER", "ADD_FLOAT"), (0, 4), (32, 256)):
        name, kernel = f"shared {motion} {lane} {threads}", f"shared_memory<{motion},4,false>"
        yield probe(name, kernel, threads, 64, lane_stride=lane)
    for group, stride, (dependent, threads) in product(range(6), (4, 64), (("false", 1024), ("true", 32))):
        name, kernel = f"constant {32 >> group} {stride} {threads}", f"constant_memory<{dependent}>"
        yield probe(name, kernel, threads, 256, group=group, group_stride=stride)
    for words, motion, lane in product((16, 64, 256, 1024), ("true,false", "false,true", "true,true"), (0, 1)):
        yield probe(f"local {words} {motion} {lane}", f"local_memory<{words},{motion}>", 512, 2048, lane_stride=lane)
    for threads in (32, 64, 128, 256, 512, 1024):
        yield probe(f"barrier {threads}", "barriers<0>", threads)
        yield probe(f"branch {threads}", "branches<0>", threads)
    for length, threads in product((8, 64, 512, 2048, 4096, 16384), (128, 512)):
        yield probe(f"loop {length} {threads}", f"long_loop<{length}>", threads, 1 << 17)


def _pipes() -> Iterator[Probe]:
    pairs = {f"{first} & {second}": f"{OPERATIONS[first]}; {OPERATIONS[second]}" for first, second in PAIRS}
    for name, text in (OPERATIONS | pairs).items():
        defines = f'#define OPERATION "{text}"\n'
        yield Probe(f"pipe {name}", "pipes", "pipe<8>", settings={"steps": 4096}, defines=defines)
        if name in OPERATIONS:
            yield Probe(f"latency {name}", "pipes", "pipe<1>", 1, 32, {"steps": 4096}, defines)
    for kind, blocks in product(("float", "double"), (1, 2)):
        name, kernel = f"outer product {kind} {blocks}", f"outer_product<{kind}>"
        yield Probe(name, "pipes", kernel, blocks * SMS, 256, {"steps": 1 << 20}, '#define OPERATION ""\n')


def _tensor() -> Iterator[Probe]:
    for (name, text), (chains, threads) in product(WARP_MMAS.items(), ((1, 32), (8, 128), (8, 256), (8, 512))):
        defines, settings = f'#define OPERATION "mma.sync.aligned.{text};"\n', {"steps": 1 << 15}
        yield Probe(f"mma {name} {chains} {threads}", "tensor", f"warp_mma<{chains}>", SMS, threads, settings, defines)
    for n, source, (batch, pending) in product(
        (16, 32, 64, 128, 256), ("shared", "registers"), ((1, 0), (4, 0), (4, 1))
    ):
        sums, at = ", ".join(f"%{i}" for i in range(n // 2)), n // 2
        a = f"%{at}" if source == "shared" else f"{{%{at + 2}, %{at + 3}, %{at + 4}, %{at + 5}}}"
        flags = "1, 1, 1, 0, 0" if source == "shared" else "1, 1, 1, 0"
        text = f"wgmma.mma_async.sync.aligned.m64n{n}k16.f32.f16.f16 {{{sums}}}, {a}, %{at + 1}, {flags};"
        operands = ", ".join(f'"+r"(d[{i}])' for i in range(n // 2))
        defines, kernel = f'#define OPERATION "{text}"\n#define SUMS {operands}\n', f"group_mma<{n},{batch},{pending}>"
        for threads in (128, 256):
            name = f"wgmma {n} {source} {batch} {pending} {threads}"
            yield Probe(name, "tensor", kernel, SMS, threads, {"steps": 1 << 13}, defines, 48 * KB)
