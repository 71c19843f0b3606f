"""The site's listings do what the chapters say."""

import numpy as np
from proof_files import COURSE

from autograder import simulate
from autograder.answer import Answer
from autograder.devices.arrays import in_place
from autograder.devices.simulator import TARGET, Simulator
from autograder.planner.protocol import describe

FOLDER = COURSE.root / "course/book/listings"
PIXELS = np.linspace(0, 1, 1500, dtype=np.float32)


def test_each_listing_is_shown_and_tested():
    pages = "".join(path.read_text() for path in FOLDER.parent.rglob("*.md"))
    names = {path.name for path in FOLDER.glob("*.*")}
    assert names == {"brighten.cu", "brighten.py", "particles.cu"} and all(name in pages for name in names)


def test_brighten_in_cuda():
    pixels = PIXELS.copy()
    simulate((FOLDER / "brighten.cu").read_text(), "brighten_kernel", 6, 256, (pixels, 1.5, pixels.size))
    assert np.array_equal(pixels, np.minimum(1.5 * PIXELS, 1))


def test_brighten_in_triton_has_128_threads(judge):
    pixels, answer = PIXELS.copy(), Answer(python=(FOLDER / "brighten.py").read_text())
    [[plan]] = judge.sandbox.plan(answer, "brighten", TARGET, [describe([("pixels", pixels), ("gain", 1.5)])]).plans
    with in_place(plan, {"pixels": pixels}) as memory:
        Simulator().run(plan, memory)
    assert np.array_equal(pixels, np.minimum(1.5 * PIXELS, 1)) and plan.launches[0].block == (128, 1, 1)


def test_records_take_eight_times_the_sectors_of_columns():
    source, particles = (FOLDER / "particles.cu").read_text(), PIXELS[:256].reshape(32, 8).copy()
    for name, data, sectors in (("weigh_records", particles, 32), ("weigh_columns", particles[:, 3].copy(), 4)):
        weights = np.zeros(32, np.float32)
        assert simulate(source, name, 1, 32, (data, weights)).global_load_sectors == sectors
        assert np.array_equal(weights, np.float32(9.8) * particles[:, 3])
