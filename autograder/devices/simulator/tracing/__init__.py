"""Record what some blocks do, instruction by instruction, and follow a value back through that record."""

from autograder.devices.simulator.tracing.following import Flow, follow, record_behind
from autograder.devices.simulator.tracing.record import Flight, Node, Origin, Step, Trace, Transfer, Unrecorded
from autograder.devices.simulator.tracing.recorder import MAX_BYTES, MAX_STEPS, Tracer
from autograder.devices.simulator.tracing.sources import address_sources, sources, stored_at

__all__ = [
    "MAX_BYTES",
    "MAX_STEPS",
    "Flight",
    "Flow",
    "Node",
    "Origin",
    "Step",
    "Trace",
    "Tracer",
    "Transfer",
    "Unrecorded",
    "address_sources",
    "follow",
    "record_behind",
    "sources",
    "stored_at",
]
