"""What a kernel that memory bounds must do: coalesced, wide loads."""

from autograder.exercises.metrics import LOAD_SECTORS, Metric, per

LOAD_WIDTH = Metric(
    "bytes per global load",
    lambda work: per(work.counters.global_load_bytes, work.counters.global_load_accesses),
    "The average over every load of every thread. Four neighbouring floats can come in one load of 16 bytes, "
    "from the vector as well as from the matrix.",
)
COALESCED = LOAD_SECTORS.at_most(5)
