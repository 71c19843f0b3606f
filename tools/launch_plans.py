"""What record_simulator_fixtures.py runs under ncu and compute-sanitizer: the plans in a pickle, one after another.

Each buffer is an allocation of exactly its size, and scratch is left as it comes, so that the sanitizer can judge them.
"""

import pickle
import sys
from pathlib import Path

from cupy.cuda import runtime

from autograder.devices.gpu import executor

if __name__ == "__main__":
    for name, (plan, memory) in pickle.loads(Path(sys.argv[1]).read_bytes()).items():
        addresses = {buffer: runtime.malloc(data.nbytes) for buffer, data in memory.items()}
        for buffer, data in memory.items():
            if not plan.buffers[buffer].scratch:
                runtime.memcpy(addresses[buffer], data.ctypes.data, data.nbytes, runtime.memcpyHostToDevice)
        runtime.deviceSynchronize()
        print("launching", name, flush=True)
        executor.enqueue(plan, addresses)
        executor.wait()
        for address in addresses.values():
            runtime.free(address)
