"""Ask this GPU's driver how many blocks fit on an SM, and record its answers for the tests."""

import itertools
import json
from pathlib import Path

import cupy

RECORD = Path(__file__).parent.parent / "tests" / "data" / "driver_occupancy.json"
THREADS = (1, 33, 96, 256, 416, 1024)
SHARED_BYTES = (0, 6272, 6273, 49_152, 232_448)
# Each thread keeps VALUES sums alive, so the compiler gives it about that many registers.
SOURCE = """
extern "C" __global__ void hungry(float* x, int turns) {
    float sums[VALUES];
    #pragma unroll
    for (int i = 0; i < VALUES; ++i) sums[i] = x[i];
    #pragma unroll 1
    for (int turn = 0; turn < turns; ++turn)
        #pragma unroll
        for (int i = 0; i < VALUES; ++i) sums[i] += sums[(i + 1) % VALUES] * threadIdx.x;
    #pragma unroll
    for (int i = 0; i < VALUES; ++i) x[i] = sums[i];
}
"""


def main() -> None:
    launches = []
    for values in (2, 24, 33, 50, 64, 90, 150, 240):
        kernel = cupy.RawKernel(SOURCE, "hungry", options=(f"-DVALUES={values}",))
        kernel.max_dynamic_shared_size_bytes = max(SHARED_BYTES)
        for threads, shared in itertools.product(THREADS, SHARED_BYTES):
            blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, shared)
            launches.append((threads, kernel.num_regs, shared, blocks))
    record = {
        "card": cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "driver_cuda": cupy.cuda.runtime.driverGetVersion(),
        "columns": ["threads", "registers", "shared", "blocks"],
        "launches": launches,
    }
    RECORD.write_text(json.dumps(record) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
