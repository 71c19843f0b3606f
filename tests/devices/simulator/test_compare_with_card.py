"""`./run corpus`, with a stand-in for the GPU."""

import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from simulator.corpus import cases

from autograder.cards import CARDS
from autograder.devices.gpu import NoGpuError
from autograder.devices.simulator import Simulator
from autograder.findings import fault

TOOL = Path(__file__).parents[3] / "tools" / "compare_with_card.py"
CASES = {case.name: case for case in cases()}


@pytest.fixture(scope="module")
def tool():
    names = runpy.run_path(str(TOOL))["compare"].__globals__
    names["prepared_apart"] = names["prepared"]
    return names


def card_like(key, afterwards=lambda memory: None):
    def run(plan, memory):
        assert plan.launches[0].kernel.cubin
        result = Simulator(card=CARDS[key]).run(plan, memory)
        afterwards(memory)
        return result

    return Mock(target=CARDS[key].target.model_copy(update={"simulated": False}), run=run)


def test_a_card_that_computes_the_same_agrees(tool):
    assert tool["compare"]([CASES["packed_floats"]], card_like("b200")) == {"agrees": 1}


def test_one_other_bit_is_printed_with_its_element(tool, capsys):
    def flip(memory):
        memory["out"].view(np.uint32)[5] ^= 1

    assert tool["compare"]([CASES["packed_floats"]], card_like("b200", flip)) == {"DIFFERS": 1}
    assert "out: 1 of 384 elements. out[5] is" in capsys.readouterr().out


def test_a_fault_on_the_card_is_a_difference_and_the_rest_still_run(tool, capsys):
    faulting = card_like("b200", Mock(side_effect=[fault("device_fault", "illegal instruction"), None]))
    assert tool["compare"]([CASES["packed_floats"]] * 2, faulting) == {"DIFFERS": 1, "agrees": 1}
    assert "illegal instruction" in capsys.readouterr().out


def test_a_kernel_that_needs_another_card_is_left_out(tool):
    assert tool["compare"]([CASES["floats_reduced"]], card_like("rtx5090")) == {"left out": 1}


@pytest.mark.parametrize(("arguments", "says"), [([], "no usable GPU"), (["tmem_never_freed"], "no right kernel")])
def test_what_cannot_be_done_is_refused(tool, arguments, says, monkeypatch, capsys):
    monkeypatch.setitem(tool, "Gpu", Mock(side_effect=NoGpuError("there is no driver")))
    monkeypatch.setattr(sys, "argv", ["corpus", *arguments])
    with pytest.raises(SystemExit, match="2"):
        tool["main"]()
    assert says in capsys.readouterr().err
