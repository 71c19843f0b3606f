"""Run the microbenchmarks on this GPU, and write what each one took.

python tools/microbenchmarks/record.py [FILE.json] [PREFIX ...]

With prefixes, only the microbenchmarks whose names start with one are run, and the file keeps the others.
"""

import json
import statistics
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from probes import GB, SMS, Probe, all_probes

from autograder.devices.gpu.client import card_lock
from autograder.plan import Buffer, Fill, Kernel, Launch, Plan, Pointer, Scalar, Target
from autograder.planner import nvrtc
from autograder.results import Provenance

HERE = Path(__file__).parent
RECORDED = HERE.parents[1] / "autograder/time_model/h100.json"
TARGET = Target(arch=90, sm_count=SMS, shared_limit=227 << 10, simulated=False)
BUFFER_BYTES = 3 * GB
ROUNDS = 5
# Reads 256 MB, so that the L2 holds nothing of the next microbenchmark's.
SWEEP = Probe("", "memory", "stream<16,1,1,false,true>", 1 << 16, 256, {"lane_stride": 16, "warp_stride": 512})
# The fields of `Settings` in common.cuh, each with its default.
SETTINGS = {
    "steps": 1, "passes": 1, "lane_stride": 0, "group": 5, "group_stride": 0, "warp_stride": 0, "warp_mask": -1,
    "step_stride": 0, "zero": 0,
}  # fmt: skip


def compiled(file: str, defines: str, name: str) -> Kernel:
    source = defines + "".join((HERE / part).read_text(encoding="utf-8") for part in ("common.cuh", f"{file}.cu"))
    return nvrtc.compile_kernel(source, name, TARGET).kernel


def plan_of(probe: Probe, kernel: Kernel) -> Plan:
    buffers = {name: Buffer(nbytes=BUFFER_BYTES, itemsize=4) for name in "abc"}
    buffers["cycles"] = Buffer(nbytes=16, itemsize=8)
    settings = Scalar(data=struct.pack(f"<{len(SETTINGS)}q", *(SETTINGS | probe.settings).values()))
    args = (*(Pointer(buffer=name) for name in buffers), settings)
    grid, block = (probe.blocks, 1, 1), (probe.threads, 1, 1)
    launch = Launch(kernel=kernel, grid=grid, block=block, args=args, shared_mem=probe.shared)
    fills = [Fill(start=Pointer(buffer="c"), nbytes=probe.fill, pattern=b"\0")] if probe.fill else []
    return Plan(buffers=buffers, steps=(*fills, *[launch] * probe.launches))


def measure(probes: list[Probe], kernels: dict[tuple[str, str, str], Kernel], path: Path) -> None:
    import cupy

    from autograder.devices.gpu.benchmarking import capture, replay_seconds
    from autograder.devices.gpu.executor import card, enqueue

    measured_on = Provenance.here(card().name, card().driver_cuda, nvrtc.version()).model_dump(mode="json")
    # Small whole numbers in FP16, as in the timed GEMMs. As FP32 they are ordinary numbers too.
    values = cupy.asarray(np.random.default_rng(0).integers(-3, 4, 1 << 25, np.int8).astype(np.float16))
    arrays = {name: cupy.tile(values, BUFFER_BYTES // values.nbytes) for name in "abc"}
    cycles = cupy.zeros(2, cupy.int64)
    sweep = plan_of(SWEEP, compiled(SWEEP.file, SWEEP.defines, SWEEP.kernel))

    def cold_seconds(replay: Callable[[], None]) -> float:
        enqueue(sweep, dict.fromkeys("abc", arrays["b"].data.ptr + 2 * GB) | {"cycles": cycles.data.ptr})
        return replay_seconds(replay)

    results = json.loads(path.read_bytes())["probes"] if path.exists() else {}
    try:
        for probe in probes:
            plan = plan_of(probe, kernels[probe.file, probe.defines, probe.kernel])
            sets = [
                {"cycles": cycles.data.ptr, **{name: x.data.ptr + call * probe.apart for name, x in arrays.items()}}
                for call in range(probe.calls)
            ]
            cycles.fill(0)
            replay = capture([partial(enqueue, plan, addresses) for addresses in sets])
            seconds = statistics.median(cold_seconds(replay) for _ in range(ROUNDS)) / probe.calls
            results[probe.name] = [float(f"{seconds:.4g}"), int(cycles[0])]
    finally:
        rows = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in results.items())
        head = json.dumps({"measured_on": measured_on, "columns": ["seconds", "cycles"]})[:-1]
        path.write_text(f'{head}, "probes": {{\n{rows}\n}}}}\n', encoding="utf-8")


def main(file: str = str(RECORDED), *prefixes: str) -> None:
    probes = [probe for probe in all_probes() if probe.name.startswith(prefixes or "")]
    wanted = list({(probe.file, probe.defines, probe.kernel) for probe in probes})
    with ProcessPoolExecutor() as pool:
        kernels = dict(zip(wanted, pool.map(compiled, *zip(*wanted, strict=True)), strict=True))
    with card_lock():
        measure(probes, kernels, Path(file))


if __name__ == "__main__":
    main(*sys.argv[1:])
