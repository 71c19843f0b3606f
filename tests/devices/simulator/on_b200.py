"""Run a Triton or Gluon kernel on the simulated B200, or on another Blackwell card."""

import re

from simulator.simulating import memory_of
from simulator.triton_compiling import triton_plan

from autograder.cards import CARDS
from autograder.devices.base import fresh_scratch
from autograder.devices.simulator import Simulator

B200 = CARDS["b200"]


def run_on_b200(kernel, emits, grid=1, options=None, card=B200, **args):
    """`emits` are patterns that the PTX must have, so that a test stays evidence for those forms."""
    plan = triton_plan(kernel, grid, args, options, card.target)
    assert [each for each in emits if not re.search(each, plan.launches[0].kernel.ptx)] == []
    return Simulator(card=card).run(plan, memory_of(args) | fresh_scratch(plan))
