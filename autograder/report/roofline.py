"""A kernel's place on the roofline, laid out for a small picture with logarithmic axes."""

import math
from dataclasses import dataclass

from autograder.judge.profile import RooflinePoint
from autograder.report.numbers import written

WIDTH, HEIGHT = 520, 130  # pixels
TEXT_WIDTH = 64


@dataclass(frozen=True)
class Mark:
    label: str
    x: float
    roof: float  # the y of the roof above it
    y: float | None = None  # only a timing gives one


@dataclass(frozen=True)
class RooflinePicture:
    caption: str
    roof: tuple[tuple[float, float], ...]
    roof_labels: tuple[str, str]
    ticks: tuple[tuple[str, float], ...]
    marks: tuple[Mark, ...]
    text: tuple[str, ...]


def roofline_picture(place: RooflinePoint) -> RooflinePicture:
    ridge = place.peak / place.bandwidth
    intensities = {"the work": place.intensity}
    if place.requested_intensity and place.requested_intensity < 0.8 * place.intensity:
        intensities["your requests"] = place.requested_intensity
    low = math.floor(math.log10(min(ridge, *intensities.values()) / 2))
    high = math.ceil(math.log10(max(ridge, *intensities.values()) * 3))
    floor = min(10.0**low * place.bandwidth, (place.speed or math.inf) / 2)
    ceiling = max(place.peak, place.speed or 0)

    def x(intensity: float) -> float:
        return WIDTH * (math.log10(intensity) - low) / (high - low)

    def y(speed: float) -> float:
        return HEIGHT * math.log(ceiling / speed) / math.log(ceiling / floor)

    def roof(intensity: float) -> float:
        return y(min(intensity * place.bandwidth, place.peak))

    marks = tuple(
        Mark(label, x(at), roof(at), y(place.speed) if place.speed and label == "the work" else None)
        for label, at in intensities.items()
    )
    ticks = tuple((f"{10.0**power:,g}", x(10.0**power)) for power in range(low, high + 1))
    return RooflinePicture(
        caption=_caption(place, intensities.get("your requests")),
        roof=tuple((x(at), roof(at)) for at in (10.0**low, ridge, 10.0**high)),
        roof_labels=(f"{place.bandwidth / 1e9:,.0f} GB/s", f"{_teraflops(place.peak)}, {_unit(place)}"),
        ticks=ticks,
        marks=marks,
        text=(
            "".join("/" if column < _column(x(ridge)) else "-" for column in range(TEXT_WIDTH + 1)),
            *(f"{' ' * _column(mark.x)}^ {mark.label}" for mark in marks),
            "".join(label.ljust(TEXT_WIDTH // (high - low)) for label, _ in ticks).rstrip() + " FLOP per byte",
        ),
    )


def _column(x: float) -> int:
    return round(x / WIDTH * TEXT_WIDTH)


def _teraflops(speed: float) -> str:
    return f"{written(speed / 1e12)} TFLOP/s"


def _unit(place: RooflinePoint) -> str:
    return "tensor cores" if place.tensor_cores else "FP32"


def _caption(place: RooflinePoint, requested: float | None) -> str:
    limit = min(place.intensity * place.bandwidth, place.peak)
    bound = "memory" if limit < place.peak else f"arithmetic ({_unit(place)})"
    caption = (
        f"With each byte moved once, this work has {written(place.intensity)} FLOP per byte. "
        f"On the {place.card}, {bound} limits it to {_teraflops(limit)}."
    )
    if place.speed:
        caption += f" Yours reaches {_teraflops(place.speed)}, which is {place.speed / limit:.0%} of that."
    if requested:
        caption += (
            f" By the sectors that it requests, yours has {written(requested)} FLOP per byte; caches supply a part."
        )
    return caption
