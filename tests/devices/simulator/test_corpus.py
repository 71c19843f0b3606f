"""The simulator against NumPy, and what a real card, Nsight Compute and compute-sanitizer made of the corpus."""

import numpy as np
import pytest
from simulator.corpus import OUTPUTS, RECORDS, Recording, cases, ulps_between
from simulator.simulating import line_of

from autograder.cards import CARDS, HOPPER
from autograder.devices.simulator import Simulator
from autograder.findings import AnswerError

RECORDED = Recording.model_validate_json(RECORDS.read_bytes()).kernels
# The record is an H100's, so Blackwell's kernels have only their oracles.
RIGHT = [case for case in cases() if not case.planted and CARDS[case.card].arch <= HOPPER]
FAULTY = [case for case in cases() if case.planted]
WITH_ORACLES = [case for case in cases() if case.oracle and not case.planted]

# The kernels whose counts are not Nsight Compute's. docs/simulator.md says why.
OTHER_COUNTS = {"printing", "generic_pointers", "bank_pairs", "map_made_in_the_kernel", "matrices_stored_and_moved"}
OTHER_COUNTS |= {"halves_meet_apart", "tiles_of_two_warps", "wgmma_descriptors"}
# The right kernels of which one tool of compute-sanitizer complains. docs/simulator.md says why.
SANITIZER_ALARMS = {"named_handover": "racecheck", "copies_between_blocks": "racecheck", "block_pipeline": "synccheck"}
SANITIZER_ALARMS |= dict.fromkeys(
    ["descriptor_transpose", "descriptor_transpose_narrow", "descriptor_pipeline", "wgmma_descriptors"], "initcheck"
)


def simulate(case, card=None):
    card = CARDS[card or case.card]
    plan, memory = case.plan(card.target)
    return Simulator(card=card).run(plan, memory), memory


def recorded(case):
    assert case.name in RECORDED and RECORDED[case.name].digest == case.digest, "run record_simulator_fixtures.py again"
    return RECORDED[case.name]


def nsight_counts(observed):
    def total(*words):
        return sum(count for name, count in observed.counts.items() if all(word in name for word in words))

    assert len(observed.counts) == 4
    return total("sectors", "op_ld"), total("sectors", "op_st"), total("bank_conflicts")


@pytest.mark.parametrize("case", RIGHT, ids=lambda case: case.name)
def test_outputs_and_counts_are_the_cards(case):
    observed, (run, memory) = recorded(case), simulate(case)
    assert run.printed == observed.printed
    with np.load(OUTPUTS) as outputs:
        for name, before in case.arguments().items():
            if name in case.compared:
                real, simulated = outputs.get(f"{case.name}.{name}", before).view(before.dtype), memory[name]
                if before.dtype.kind == "f":
                    assert ulps_between(simulated.view(before.dtype), real).max() <= case.ulps, name
                else:
                    np.testing.assert_array_equal(simulated.view(before.dtype), real, name)
    counted = run.counters  # these metrics of Nsight Compute are the threads' own, without the TMA unit's
    loads = counted.global_load_sectors - counted.bulk_load_sectors
    counts = loads, counted.global_store_sectors - counted.bulk_store_sectors, counted.shared_bank_conflicts
    assert (counts == nsight_counts(observed)) == (case.name not in OTHER_COUNTS), (counts, nsight_counts(observed))


@pytest.mark.parametrize("case", WITH_ORACLES, ids=lambda case: case.name)
def test_outputs_are_the_oracles(case):
    require_the_oracles_outputs(case, case.card)


@pytest.mark.parametrize("name", ["named_handover", "libcu_barrier", "block_pipeline", "tiles_of_two_warps"])
def test_an_a100_has_these_barriers_too(name):
    require_the_oracles_outputs(next(case for case in WITH_ORACLES if case.name == name), "a100")


def require_the_oracles_outputs(case, card):
    _, memory = simulate(case, card)
    for name, expected in case.expected().items():
        np.testing.assert_array_equal(memory[name].view(case.arguments()[name].dtype), expected, name)


def test_hoppers_own_packed_integers_give_the_cards_results():
    case = next(case for case in RIGHT if case.name == "packed_integers")
    (_, native), (_, spelled_out) = simulate(case, "h100"), simulate(case, "a100")
    np.testing.assert_equal(native, spelled_out)


def test_the_corpus_is_large_and_nine_in_ten_counts_agree():
    assert len(RIGHT) >= 114 and len(OTHER_COUNTS) <= len(RIGHT) / 10


def test_the_sanitizer_finds_nothing_else_in_the_right_kernels():
    reports = {case.name: recorded(case).sanitizer for case in RIGHT}
    assert all(len(tools) == 4 for tools in reports.values())
    alarms = [(name, tool) for name, tools in reports.items() for tool, report in tools.items() if report.message]
    assert sorted(alarms) == sorted(SANITIZER_ALARMS.items())


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case.name)
def test_a_planted_fault_is_found(case):
    report = recorded(case).sanitizer[case.planted.tool] if case.planted.tool else None
    if case.planted.kind == "wrong_value":  # scratch starts as NaN, which the judge sees in the result
        assert np.isnan(simulate(case)[1]["out"].view(np.float32)).any()
        return
    with pytest.raises(AnswerError) as caught:
        simulate(case)
    found = caught.value.finding
    lines = {site.line for site in found.sites}
    assert (found.kind, found.line) == (case.planted.kind, line_of(case.source, "// here")), caught.value
    assert "// there" not in case.source or line_of(case.source, "// there") in lines, caught.value
    assert case.planted.says in str(caught.value) and found.advice
    assert not report or not report.message or set(report.lines) & lines, report
