"""An observer hears the events that it overrides."""

from simulator.simulating import cuda_kernel, memory_of, plan_for, zeros

from autograder.devices.simulator import Simulator
from autograder.devices.simulator.observers import Observer, Observers

SOURCE = "__global__ void k(float* a) {\n float x = a[threadIdx.x];\n a[threadIdx.x] = x + 2; }"


class Recorder(Observer):
    def __init__(self, machine, heard):
        self.machine, self.heard = machine, heard

    def on_instruction(self, instruction):
        if instruction.opcode == "add.f32":
            self.heard.append(("sum", instruction.line, self.machine.registers[instruction.operands[0].index].max()))

    def after_store(self, access, values):
        self.heard.append((access.region.name, access.line, access.lanes.size))


def test_an_observer_sees_results_and_stores():
    heard, args = [], {"a": zeros(40)}
    simulator = Simulator(observers=[lambda machine: Recorder(machine, heard)])
    simulator.run(plan_for(cuda_kernel(SOURCE), 1, 40, args), memory_of(args))
    assert heard == [("sum", 3, 2), ("a", 3, 40)]


def test_an_event_that_nobody_overrides_has_no_listeners():
    assert not Observers([Recorder(None, [])]).on_load
