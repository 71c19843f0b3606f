"""How much of a kernel's copying is hidden behind its MMAs."""

from autograder.exercises.metrics import Metric, per

OVERLAP = Metric(
    "percent of the loaded bytes copied during MMAs",
    lambda work: 100 * per(work.counters.overlapped_copy_bytes, work.counters.global_load_bytes),
    "Start the next pass's asynchronous copies before this pass's MMAs, and wait for them only afterwards. "
    "In Triton, raise `num_stages`.",
)
