"""On every right kernel of the corpus, a slice marks the very elements that the whole kernel stores or loads."""

import numpy as np
import pytest
from simulator.corpus import cases

from autograder.cards import CARDS
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.footprint import Footprint, Marks, UnknownFootprintError
from autograder.devices.simulator.launch import Grid, Session
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.storage import Storage

RIGHT = {case.name: case for case in cases() if not case.planted}
# Their addresses or branches depend on what the launch itself stores, or they have an access that no slice follows.
NO_ANSWER = {
    "stores": {"double_products_of_a_warp", "spin_lock"},
    "loads": {"bytes_stored_transposed", "map_made_in_the_kernel", "double_products_of_a_warp", "last_block_sums"}
    | {"descriptor_transpose", "descriptor_transpose_narrow", "descriptor_pipeline", "wgmma_descriptors"},
}


class Accesses(Observer):
    def __init__(self):
        self.of = {criterion: Footprint(Marks(), ()) for criterion in ("stores", "loads")}

    def on_load(self, access, values):
        self.of["loads"].on_touch(access, False)

    def after_store(self, access, values):
        self.of["stores"].on_touch(access, False)

    def on_atomic(self, access, operation, operands):
        self.of["stores"].on_touch(access, False)


def marked(footprint, plan):
    places = {name: np.flatnonzero(flags).tolist() for name, flags in footprint.marks.items() if name in plan.buffers}
    return {name: found for name, found in places.items() if found}


@pytest.mark.parametrize("name", RIGHT)
def test_a_slice_marks_what_the_kernel_touches_or_gives_no_answer(name):
    card, whole = CARDS[RIGHT[name].card], Accesses()
    plan, memory = RIGHT[name].plan(card.target)
    before = {buffer: data.copy() for buffer, data in memory.items()}
    Simulator(counting=False, card=card, observers=[lambda _: whole]).run(plan, memory)
    for criterion, accesses in whole.of.items():
        session = Session.on(plan, {buffer: Storage(data.copy()) for buffer, data in before.items()}, card.target)
        footprint = Footprint(Marks(), unknown=whole.of["stores"].marks if criterion == "loads" else ())
        session.observers = [lambda _, footprint=footprint: footprint]
        grid = Grid(plan.launches[0], session, criterion)
        try:
            grid.run(np.arange(grid.size), np.ones(grid.size, np.int64), 1e10, checked=False)
        except UnknownFootprintError:
            assert name in NO_ANSWER[criterion]
        else:
            assert marked(footprint, plan) == marked(accesses, plan), criterion
