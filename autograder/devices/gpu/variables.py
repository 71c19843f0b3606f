"""`__device__` variables start each plan with their declared values, and all its kernels share them.

Each kernel is compiled into a module of its own, which stays loaded, so neither happens by itself.
"""

from dataclasses import dataclass
from typing import Any

from cupy.cuda import driver, runtime

from autograder.devices.gpu.declarations import used_variables
from autograder.devices.simulator.parser import Declaration
from autograder.plan import Kernel

_NOT_FOUND = 500


@dataclass(frozen=True)
class Variable:
    declared: Declaration
    address: int
    original: int  # the address of a copy that no kernel sees

    @property
    def may_be_a_table(self) -> bool:
        return len(self.declared.initial) > 1 and self.declared.nbytes > 8


def variables_of(kernel: Kernel, module: Any, stream: int) -> list[Variable]:
    """Find a module's variables, and save their initial values. Call it before any kernel of the module has run."""
    found = []
    for declared in used_variables(kernel):
        try:
            address = module.get_global_var(declared.name)
        except driver.CUDADriverError as error:
            if error.status != _NOT_FOUND:  # the assembler drops a static variable that nothing uses
                raise
        else:
            found.append(Variable(declared, address, runtime.malloc(declared.nbytes)))
            _copy(found[-1].original, address, declared.nbytes, stream)
    return found


def hand_over(variables: list[Variable], latest: dict[Declaration, int], stream: int) -> None:
    """Bring a kernel's variables up to date. `latest` says where the plan's earlier kernels left each."""
    for variable in variables:
        source = latest.get(variable.declared, variable.original)
        if source != variable.address:
            _copy(variable.address, source, variable.declared.nbytes, stream)
        latest[variable.declared] = variable.address


def _copy(to: int, source: int, nbytes: int, stream: int) -> None:
    runtime.memcpyAsync(to, source, nbytes, runtime.memcpyDeviceToDevice, stream)
