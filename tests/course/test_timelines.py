"""Day 14's timelines: how they are read from a report of Nsight Systems, and that the recording shows what it says."""

import runpy
import sqlite3
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest

from autograder.course import Course
from autograder.results import recorded_experiment

REPORT = """
CREATE TABLE StringIds (id, value);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, nameId);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end);
CREATE TABLE NVTX_EVENTS (start, end, text);
INSERT INTO StringIds VALUES (1, 'cuLaunchKernel'), (2, 'cudaStreamSynchronize_v3020');
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (1000, 2000, 1), (11000, 12000, 1), (12500, 19000, 2);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (3000, 8000), (13000, 18000);
INSERT INTO NVTX_EVENTS VALUES (0, 9000, 'warm-up'), (10000, 20000, 'loop');
"""


def on_the_gpu(name, kind):
    spans = recorded_experiment("day14_timelines").values[name]
    return [(start, end) for *what, start, end in spans if what == ["GPU", kind]]


def busy(name, kind):
    return sum(end - start for start, end in on_the_gpu(name, kind))


def test_a_named_stretch_is_read_in_microseconds_from_its_first_call():
    tool = runpy.run_path(Course.shipped().root / "tools/record_timelines.py")
    with closing(sqlite3.connect(":memory:")) as report:
        report.executescript(REPORT)
        found = tool["named_stretches"](report)
    assert found == {"loop": [("CPU", "launch", 0, 1), ("CPU", "wait", 1.5, 8), ("GPU", "kernel", 2, 7)]}


@pytest.mark.parametrize(
    ("name", "has_gaps"), [("queued", False), ("asking", True), ("small", True), ("small, in a graph", False)]
)
def test_the_gaps_are_where_the_lesson_says(name, has_gaps):
    gaps = [after[0] - before[1] for before, after in pairwise(on_the_gpu(name, "kernel"))]
    assert (len(gaps), np.median(gaps) > 3) == (7, has_gaps)


@pytest.mark.parametrize("name", ["nvfp4_gemv_naive", "to and fro"])
def test_the_copies_take_longer_than_the_kernels(name):
    assert busy(name, "copy") > busy(name, "kernel") > 0
