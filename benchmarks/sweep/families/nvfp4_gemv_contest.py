"""The NVFP4 GEMV on the contest's shapes. Two of them have several matrices, which Humming does not take."""

from dataclasses import replace

from autograder.timing import BARE_READ
from benchmarks.sweep.families import nvfp4_gemv
from benchmarks.sweep.family import Peer
from course.week3.day15_nvfp4_gemv.exercises import GEMV_TIMED

FAMILY = replace(
    nvfp4_gemv.FAMILY,
    title="The NVFP4 GEMV on the contest's shapes",
    cases=tuple(replace(each, values="normal") for each in GEMV_TIMED),
    peers=(Peer(BARE_READ),),
    note="",
)
