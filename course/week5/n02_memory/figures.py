"""Week 5, notebook 2: a block reused on two streams, and block tables."""

from collections.abc import Mapping, Sequence

from autograder.report import plots
from autograder.report.diagram import TINT, arrow, box, label

BLOCKS, BLOCK_SIZE = 8, 4


def reuse_timelines() -> None:
    """The old owner's read is queued behind a slow kernel. When does the new owner's write run?"""
    stories = {
        "Reused on the same stream": ("stream 0", 7.6),
        "Reused on another stream at once": ("stream 1", 1.6),
        "Reused on another stream, once the event is done": ("stream 1", 7.9),
    }
    for axes, (title, (stream, start)) in zip(plots.canvas(4.2, rows=3), stories.items(), strict=True):
        work = [("stream 0", 0, 5, "a slow kernel", plots.PALE), ("stream 0", 5.1, 2.4, "old owner reads", plots.SKY)]
        for lane, left, width, name, colour in [*work, (stream, start, 2.4, "new owner writes", plots.ORANGE)]:
            axes.bar_label(axes.barh(lane, width, 0.8, left, color=colour), [name], label_type="center", fontsize=9)
        axes.axvline(1.2, color=plots.GREY, linestyle=":")
        axes.set(xlim=(0, 10.4), ylim=(1.5, -0.5), xticks=[])
        axes.set_yticks([0, 1], ["stream 0", "stream 1"])
        axes.set_title(title, loc="left", fontsize=10)
    axes.plot(7.65, 0, "D", color=plots.GREEN)
    label(axes, 7.85, 0, "event", ha="left")
    axes.set_xticks([1.2], ["Python frees the block"])
    axes.set_xlabel("time", loc="right", labelpad=-10)


def block_tables(sequences: Mapping[str, tuple[Sequence[int], str]], title: str = "") -> None:
    """`sequences` holds each one's table and its text, a word to a token."""
    axes = plots.canvas(2.9)
    axes.set_axis_off()
    contents: dict[int, list[str]] = {}
    users: dict[int, list[str]] = {block: [] for block in range(BLOCKS)}
    for index, (name, (table, text)) in enumerate(sequences.items()):
        colour, left = (plots.SKY, plots.ORANGE)[index], 1.2 + 4 * index
        label(axes, left - 0.1, -2.5, f"table of {name}", ha="right", fontsize=10)
        for place, block in enumerate(table):
            contents[block] = text.split()[place * BLOCK_SIZE : (place + 1) * BLOCK_SIZE]
            users[block].append(colour)
            x = left + 0.5 * place
            box(axes, (x, -3, 0.46, 1), colour, block, alpha=TINT, fontsize=10)
            arrow(axes, (x + 0.23, -2), (block + 0.5, 0), colour)
    for block, colours in users.items():
        colour = (plots.PALE, *colours, plots.GREEN)[len(colours) + (len(colours) > 1)]
        for place in range(BLOCK_SIZE):
            box(axes, (block + 0.05, place, 0.9, 0.92), colour, alpha=TINT)
        for place, word in enumerate(contents.get(block, ())):
            label(axes, block + 0.5, place + 0.5, word)
        count = ("free", "1 user", "2 users")[len(colours)]
        axes.text(block + 0.5, BLOCK_SIZE + 0.2, f"block {block}\n{count}", ha="center", va="top", fontsize=9)
    axes.set(xlim=(0, BLOCKS), ylim=(BLOCK_SIZE + 1.7, -3.1))
    axes.set_title(title, loc="left", fontsize=11)
