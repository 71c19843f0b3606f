"""Day 4: how an update gets lost, and how a small grid walks a long array."""

from collections.abc import Sequence

from autograder.report import plots
from autograder.report.diagram import cell, label


def two_increments(start: int, orders: Sequence[str]) -> None:
    """Threads A and B each read, add 1 and write. An order such as "ABABAB" says who takes each step."""
    width = 2.6
    for axes, order in zip(plots.canvas(1.4 * len(orders), rows=len(orders), bare=True), orders, strict=True):
        memory, registers = start, dict.fromkeys("AB", 0)
        for time, thread in enumerate(order):
            step = order[:time].count(thread)
            if step == 0:
                registers[thread] = memory
                text = f"read {memory}"
            elif step == 1:
                text = f"{registers[thread]} + 1 = {registers[thread] + 1}"
                registers[thread] += 1
            else:
                memory = registers[thread]
                text = f"write {memory}"
            row = "AB".index(thread)
            cell(axes, time * width, 2 - row, plots.PALETTE[row], text, width=width)
            cell(axes, time * width, 0, plots.PALE, memory, width=width)
        for y, name in enumerate(("in memory", "thread B", "thread A")):
            label(axes, -0.3, y + 0.44, name, ha="right")
        end = len(order) * width
        verdict, colour = ("right", plots.GREEN) if memory == start + 2 else ("one is lost", plots.RED)
        label(axes, end + 0.2, 0.44, verdict, ha="left", color=colour, weight="bold")
        axes.text(end - 0.1, 3.1, "time →", ha="right", fontsize=8, color=plots.GREY)
        axes.set(xlim=(-2.6, end + 2.8), ylim=(-0.2, 3.6))


def grid_stride(n: int, threads: int) -> None:
    """The elements that a grid takes in each pass of its loop, coloured by thread."""
    passes = -(-n // threads)
    axes = plots.canvas(0.7 + 0.36 * passes, bare=True)
    for i in range(n):
        turn, thread = divmod(i, threads)
        cell(axes, i, -turn, plots.PALETTE[thread % len(plots.PALETTE)], i)
    for turn in range(passes):
        label(axes, -0.3, 0.44 - turn, f"pass {turn + 1}", ha="right")
    mine = ", ".join(str(i) for i in range(0, n, threads))
    axes.set_title(f"{n} elements and {threads} threads, a colour each. Thread 0 takes {mine}.", fontsize=10)
    axes.set(xlim=(-2, n), ylim=(0.9 - passes, 1.1))
