"""Day 2: blocks on SMs, the warps of a block, divergence, and the bits and values of NVFP4."""

import numpy as np

from autograder.report import plots
from autograder.report.diagram import box, cell, label
from course.common.nvfp4 import E2M1_VALUES

WARP_SIZE = 32


def blocks_on_sms(blocks: int, sms: int, room: int) -> None:
    """A small GPU whose SMs have room for `room` blocks each. The other blocks wait."""
    axes = plots.canvas(1.2 + 0.5 * room, bare=True)
    for sm in range(sms):
        box(axes, (2.6 * sm, -room - 0.1, 2.4, room + 1), plots.PALE)
        axes.text(2.6 * sm + 1.2, 0.35, f"SM {sm}", ha="center", fontsize=10)
    queue = 2.6 * sms + 0.8
    for block in range(blocks):
        if block < sms * room:
            cell(axes, 2.6 * (block % sms) + 0.2, -(block // sms) - 0.9, plots.BLUE, f"block {block}", width=2.08)
        else:
            column, row = divmod(block - sms * room, room)
            cell(axes, queue + 2.1 * column, -row - 0.9, plots.ORANGE, f"block {block}", width=2.08)
    axes.text(queue, 0.35, "waiting for room", fontsize=10)
    axes.autoscale_view()


def warps_of_block(threads: int) -> None:
    """One row for each warp. Lanes with no thread are grey."""
    warps = -(-threads // WARP_SIZE)
    axes = plots.canvas(0.8 + 0.22 * warps, bare=True)
    for warp in range(warps):
        label(axes, -0.4, -warp + 0.43, f"warp {warp}", ha="right")
        for lane in range(WARP_SIZE):
            thread = warp * WARP_SIZE + lane
            colour, text = (plots.PALETTE[warp % 3], str(thread)) if thread < threads else (plots.PALE, "")
            cell(axes, lane, -warp, colour, text, fontsize=7)
    for lane in (0, 8, 16, 24, 31):
        axes.text(lane + 0.45, 1.2, str(lane), ha="center", fontsize=9)
    axes.text(-0.4, 1.2, "lane", ha="right", fontsize=9)
    axes.set(xlim=(-3, WARP_SIZE), ylim=(-warps + 0.8, 2))
    axes.set_title(f"threadIdx.x in a block of {threads} threads", fontsize=10)


def divergence(*stripes: int) -> None:
    """What the first warp executes when the threads choose their path in stripes of each of two or more widths."""
    for axes, stripe in zip(plots.canvas(1.5 * len(stripes), rows=len(stripes), bare=True), stripes, strict=True):
        first = np.arange(WARP_SIZE) // stripe % 2 == 0
        everyone = np.ones(WARP_SIZE, dtype=bool)
        steps = [("before", everyone, plots.GREY), ("if", first, plots.BLUE), ("else", ~first, plots.ORANGE)]
        taken = [step for step in (*steps, ("after", everyone, plots.GREY)) if step[1].any()]
        for time, (name, active, colour) in enumerate(taken):
            label(axes, -0.4, -time + 0.43, name, ha="right")
            for lane in np.flatnonzero(active):
                cell(axes, float(lane), -time, colour)
        axes.set(xlim=(-3, WARP_SIZE), ylim=(-3.2, 1.1))
        axes.set_title(f"stripe = {stripe}: the 32 lanes of warp 0, with time running down", fontsize=10)


def e2m1_fields(code: int) -> None:
    axes = plots.canvas(1.3, bare=True)
    bits = f"{code:04b}"
    left = 0.0
    for name, field, colour in (("s", bits[0], plots.RED), ("e", bits[1:3], plots.BLUE), ("m", bits[3], plots.GREEN)):
        for place, bit in enumerate(field):
            cell(axes, left + place, 0, colour, bit, fontsize=13)
        axes.text(left + len(field) / 2 - 0.05, -0.4, f"{name} = {int(field, 2)}", ha="center", fontsize=10)
        left += len(field) + 0.2
    label(axes, -0.3, 0.43, f"code {code} in binary", ha="right", fontsize=10)
    axes.set(xlim=(-3.5, left + 2), ylim=(-0.6, 1))


def weights_on_levels(weights: np.ndarray, stored: np.ndarray, scale: float) -> None:
    """Each weight, and the level that it was rounded to."""
    axes = plots.canvas(3.2)
    places = np.arange(len(weights))
    axes.hlines(E2M1_VALUES * scale, -0.5, len(weights) - 0.5, color=plots.PALE, zorder=0)
    axes.vlines(places, weights, stored, color=plots.GREY, linewidth=1, zorder=1)
    axes.plot(places, weights, "o", markerfacecolor="white", label="weight")
    axes.plot(places, stored, "_", markersize=14, markeredgewidth=2, label="as stored")
    axes.set(xticks=places, xlabel="place in the group")
    axes.set_title(f"Grey lines: the E2M1 values times {scale:.3g}", loc="left", fontsize=11)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
