"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from autograder.cards import CARDS, card_named
from autograder.devices.choice import DeviceChoice


def week_name(typed: str) -> str:
    """Normalize a week's name: `1`, `Week 1` and `week1/` are all week1."""
    number = re.fullmatch(r"(?:week)?[ _-]?(\d+)/?", typed.strip().lower())
    return f"week{number[1]}" if number else typed.removesuffix("/")


def _known_card(typed: str | None) -> str | None:
    try:
        card_named(typed)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return typed


CardOption = Annotated[
    str | None,
    typer.Option(
        metavar="|".join(CARDS),
        callback=_known_card,
        help="The card that the simulator plays. It stands in for a GPU of another architecture.",
    ),
]
Week = Annotated[str, typer.Argument(metavar="WEEK", callback=week_name, help="Such as week1 or 1, or an assignment.")]
DeviceOption = Annotated[DeviceChoice, typer.Option(help="Where kernels run; auto takes a GPU if one works.")]
FolderOption = Annotated[Path | None, typer.Option(help="Your working copy. Default: work/ in the course.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
