"""The slices of kernels with mbarriers, bulk copies and clusters mark what the whole kernels touch."""

import numpy as np
import pytest
from simulator.corpus import cases
from simulator.simulating import line_of

from autograder.cards import CARDS
from autograder.devices.simulator import Simulator
from autograder.devices.simulator.footprint import Footprint, Marks, UnknownFootprintError
from autograder.devices.simulator.forecast import forecast
from autograder.devices.simulator.launch import Grid, Session
from autograder.devices.simulator.observers import Observer
from autograder.devices.simulator.sampling import SparseMemory, Surveyor
from autograder.devices.simulator.storage import Storage

H100 = CARDS["h100"]
CASES = {case.name: case for case in cases()}
SLICED = [
    *("named_handover", "mbarrier_ring", "cluster_rotation", "bulk_round_trip", "tma_ring", "double_buffered_stores"),
    *("zeros_beyond_the_edges", "five_dimensions_to_one", "ragged_tile_store", "bulk_reductions", "multicast_halves"),
    *("map_made_in_the_kernel", "descriptor_transpose", "descriptor_pipeline"),
    *("wgmma_ring", "wgmma_pipelined", "wgmma_descriptors", "wgmma_from_registers", "matrices_stored_and_moved"),
    *("tcgen05_tile", "tcgen05_ring", "tcgen05_pair", "tcgen05_narrow_floats"),
]


class Touches(Observer):
    """Marks the elements that a whole run loads or stores."""

    def __init__(self):
        self.found = {"loads": Footprint(Marks(), ()), "stores": Footprint(Marks(), ())}

    def on_load(self, access, values):
        self.found["loads"].on_touch(access, spoils=False)

    def before_store(self, access, values):
        self.found["stores"].on_touch(access, spoils=False)

    def on_atomic(self, access, operation, operands):
        self.found["stores"].on_touch(access, spoils=False)


def storages(memory):
    return {name: Storage(data) for name, data in memory.items()}


def slice_marks(case, criterion, with_data=False):
    (plan, memory), footprint = case.plan(target := CARDS[case.card].target), Footprint(Marks(), ())
    memory = memory if with_data else {name: np.zeros_like(data) for name, data in memory.items()}
    session = Session.on(plan, storages(memory), target)
    session.observers = [lambda _: footprint]
    grid = Grid(plan.steps[0], session, criterion)
    grid.run(np.arange(grid.size), np.ones(grid.size, np.int64), 1e9, checked=False)
    return footprint.marks


def marked(marks, case):
    return {name: np.flatnonzero(flags).tolist() for name, flags in marks.items() if name in case.compared}


@pytest.mark.parametrize("name", SLICED)
def test_slices_mark_what_the_kernel_touches(name):
    case, touches = CASES[name], Touches()
    Simulator(card=CARDS[case.card], observers=[lambda _: touches]).run(*case.plan(CARDS[case.card].target))
    for criterion, whole in touches.found.items():
        assert marked(slice_marks(case, criterion), case) == marked(whole.marks, case), criterion


def test_a_map_that_plain_stores_make_is_not_guessed_at():
    case = CASES["ragged_tile_store"]
    source = case.source.replace("(MAP out)", "(MAP given, CUtensorMap* maps)").replace("&out", "maps")
    source = source.replace("if (t == 0) {", "if (t == 0) { *maps = given;")
    copied = case.model_copy(update={"source": source, "args": case.args | {"maps": "int32[32]"}})
    with pytest.raises(UnknownFootprintError):
        slice_marks(copied, "stores")


def test_a_survey_runs_whole_clusters():
    case = CASES["multicast_halves"]
    plan, memory = case.plan(H100.target)
    surveyor = Surveyor(SparseMemory(plan, {"a": lambda: memory["a"]}), H100.target)
    survey = surveyor.survey({"out": np.array([200])})
    results, _ = surveyor.run(survey, 1e9)
    assert survey.settled["out"].tolist() == list(range(128, 256))
    assert results["out"].view(np.int32).tolist() == case.expected()["out"][128:].tolist()


def test_a_forecast_follows_both_loops_of_a_ring_without_its_copies():
    plan, memory = CASES["tma_ring"].plan(H100.target)
    coverage = forecast(plan, storages(memory), ["a"], H100.target).coverage
    assert len({line for _, line, what in coverage if what == 5}) == 2


def test_a_slice_keeps_a_wgmma_that_decides_the_addresses():
    case = CASES["wgmma_chooses_the_addresses"]
    stored = marked(slice_marks(case, "stores", with_data=True), case)["out"]
    assert stored == np.flatnonzero(case.expected()["out"]).tolist()


def test_a_forecast_covers_an_if_on_a_wgmmas_sums_without_computing_them():
    case = CASES["wgmma_core_matrices"]
    source = case.source.replace("STORE_SUMS(out, d);", "if (d[0] == 0.5f) out[t] = 1;")
    plan, memory = case.model_copy(update={"source": source}).plan(H100.target)
    coverage = forecast(plan, storages(memory), ["a", "b"], H100.target).coverage
    assert (line_of(source, "// stores"), "st") in {(line, what) for _, line, what in coverage}
