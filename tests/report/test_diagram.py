"""The drawing kit for diagrams."""

import matplotlib.pyplot as plt
import pytest

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, cell, label, outline


@pytest.fixture
def axes():
    axes = plots.canvas(bare=True)
    yield axes
    plt.close(axes.figure)


def test_a_box_has_its_text_in_the_middle(axes):
    box(axes, (1, 2, 4, 6), plots.SKY, "tile")
    assert [(text.get_text(), text.get_position()) for text in axes.texts] == [("tile", (3, 5))]


@pytest.mark.parametrize(
    "colour, alpha, ink", [(plots.BLUE, 1, "white"), (plots.BLUE, TINT, "black"), (plots.ORANGE, 1, "black")]
)
def test_text_contrasts_with_its_box(axes, colour, alpha, ink):
    box(axes, (0, 0, 1, 1), colour, "a", alpha)
    assert axes.texts[0].get_color() == ink


def test_a_cell_shows_the_number_zero(axes):
    cell(axes, 0, 0, plots.SKY, 0)
    assert axes.texts[0].get_text() == "0"


def test_neighbouring_cells_do_not_touch(axes):
    cell(axes, 0, 0, plots.SKY, width=2)
    cell(axes, 2, 0, plots.SKY)
    left, right = (patch.get_bbox() for patch in axes.patches)
    assert not left.overlaps(right)


def test_a_label_takes_matplotlibs_keywords_under_either_name(axes):
    label(axes, 0, 0, "row", horizontalalignment="right", size=7)
    assert (axes.texts[0].get_ha(), axes.texts[0].get_fontsize()) == ("right", 7)


def test_an_outline_hides_nothing(axes):
    outline(axes, (0, 0, 2, 2))
    assert not axes.patches[0].get_fill()


def test_an_arrow_points_to_its_end(axes):
    arrow(axes, (0, 0), (3, 4))
    assert axes.texts[0].xy == (3, 4)
