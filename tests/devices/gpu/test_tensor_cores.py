"""The simulator's tensor cores against a real card's, byte for byte. Skipped unless KERNEL_COURSE_DEVICE=gpu."""

import numpy as np
import pytest
from simulator.tensor_forms import (
    DOUBLE_MMA,
    MMA_FORMS,
    WMMA_FORMS,
    double_inputs,
    fragment_source,
    mma_case,
    wmma_case,
)

from autograder.devices.arrays import in_place
from autograder.devices.simulator import Simulator
from autograder.planner.direct import plan_launch
from autograder.planner.launches import Geometry

DISTINCT_FRAGMENTS = [form for form in WMMA_FORMS if form[:2] not in (("u8", "s32"), ("f16", "f32"))]


def on_both(gpu, source, inputs, like):
    outputs = []
    for device in (gpu, Simulator()):
        outputs.append(np.zeros_like(like))
        plan, arrays = plan_launch(source, "k", Geometry(1, 32), (*inputs, outputs[-1]), device.target)
        with in_place(plan, arrays) as memory:
            device.run(plan, memory)
    return outputs


def name(value):
    return "m{}n{}k{}".format(*value) if isinstance(value, tuple) else value


@pytest.mark.parametrize(("kind", "sum_kind", "shape"), WMMA_FORMS, ids=name)
def test_wmma_products(gpu, kind, sum_kind, shape):
    case = wmma_case(kind, sum_kind, shape)
    real, simulated = on_both(gpu, case.source, case.inputs, case.expected)
    np.testing.assert_array_equal(simulated, real)


@pytest.mark.parametrize(("kind", "sum_kind", "shape"), DISTINCT_FRAGMENTS, ids=name)
def test_wmma_fragments_hold_the_same_elements(gpu, kind, sum_kind, shape):
    real, simulated = on_both(gpu, fragment_source(kind, sum_kind, shape), [], np.zeros((6, 32, 16), np.int32))
    names = [f"{role} by {layout}" for layout in ("rows", "columns") for role in "ABC"]
    differences = [
        f"{label}, lane {lane}: {ours[lane].tolist()} here and {theirs[lane].tolist()} on the card"
        for label, ours, theirs in zip(names, simulated, real, strict=True)
        if (ours != theirs).any()
        for lane in (0, 1, 4)
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("kinds", ["f16", "bf16", "tf32", "f64", "s8 u8", "s4 u4", "b1"])
def test_mma_products(gpu, kinds):
    names = [name for name, form in MMA_FORMS.items() if form[3] in kinds.split()]
    case = mma_case(names)
    real, simulated = on_both(gpu, case.source, case.inputs, case.expected)
    differences = [
        f"{name}: {ours[ours != theirs][:4]} here and {theirs[ours != theirs][:4]} on the card, "
        f"in lanes {np.flatnonzero((ours != theirs).any(axis=1))}"
        for name, ours, theirs in zip(names, simulated.view(np.int32), real.view(np.int32), strict=True)
        if (ours != theirs).any()
    ]
    assert not differences, "\n".join(differences)


def test_double_precision_rounds_alike(gpu):
    real, simulated = on_both(gpu, DOUBLE_MMA, double_inputs(), np.zeros((4, 8, 8)))
    assert (real != simulated).sum(axis=(1, 2)).tolist() == [0, 0, 0, 0]
