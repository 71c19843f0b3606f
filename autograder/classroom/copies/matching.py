"""Compare every two answers to one exercise."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from autograder.answer import Answer
from autograder.classroom.copies.compiled import Flow
from autograder.classroom.copies.record import Listing
from autograder.classroom.copies.text import Grams, Language, grams

MIN_GRAMS = 40  # of an answer's own. With fewer, honest answers coincide.
MIN_HASHES = 25  # of its compiled code
CLOSEST = 30  # each answer is listed with at most this many of the earlier ones
SAMPLE = 200  # every two answers are first compared on about this many of their hashes


@dataclass(eq=False)
class Work:
    """One text that answers an exercise, and what is left of it without what the notebook gave."""

    texts: dict[Language, str]
    own: dict[Language, Grams]
    stub: Collection[str] = ()  # the lines that its cells came with, stripped
    authors: list[str] = field(default_factory=list)
    compiled: set[int] = field(default_factory=set)
    is_reference: bool = False  # these come first, and a match with one is never crowded out

    @classmethod
    def of(cls, texts: dict[Language, str], given: set[int], stub: Collection[str] = ()) -> "Work":
        found = {language: grams(text, language) for language, text in texts.items()}
        own = {part: {h: lines for h, lines in each.items() if h not in given} for part, each in found.items()}
        return cls(texts, own, stub)

    @cached_property
    def text(self) -> set[int]:
        return {value for own in self.own.values() for value in own}

    @property
    def answer(self) -> Answer:
        return Answer(cuda=self.texts.get("cuda", ""), python=self.texts.get("python", ""))

    def add(self, flow: Flow) -> None:
        """Take the compiled code of the lines that are the author's own."""
        for part, lines in flow.lines.items():
            own = set().union(*self.own.get(part, {}).values())
            self.compiled.update(value for line in own & lines.keys() for value in lines[line])

    def listing(self, other: "Work") -> Listing:
        """Return the answer's lines, and whether most of each one's n-grams are in the other answer.

        A line of the stub is never shared. One that is like the lesson's examples is, or a copy would show in patches.
        """
        theirs = {value for language, text in other.texts.items() for value in grams(text, language)}
        listing = Listing()
        for language, text in self.texts.items():
            lines = text.split("\n")
            votes = [0] * (len(lines) + 2)
            for value, numbers in grams(text, language).items():
                for number in numbers:
                    votes[number] += 1 if value in theirs else -1
            shown = ((number, line) for number, line in enumerate(lines, start=1) if line or number > 1)
            listing += [(line, votes[number] > 0 and line.strip() not in self.stub) for number, line in shown]
        return listing


@dataclass(frozen=True)
class Likeness:
    works: tuple[Work, Work]
    text: float
    compiled: float | None  # None unless both have enough compiled code of their own

    @property
    def similarity(self) -> float:
        """Compiled code can only raise it, and not by all the way, since one design compiles alike whoever types it."""
        return max(self.text, (self.text + 2 * (self.compiled or 0)) / 3)

    @property
    def common(self) -> float:
        """About how many n-grams the two have in common. A long answer that is alike says more than a short one."""
        return self.similarity * min(len(work.text) for work in self.works)


def likeness(first: Work, second: Work) -> Likeness:
    fewer, more = sorted((len(first.compiled), len(second.compiled)))
    compiled = len(first.compiled & second.compiled) / more if fewer >= MIN_HASHES else None
    return Likeness((first, second), _share(first.text, second.text), compiled)


def alike(works: Sequence[Work], least: float) -> tuple[list[Likeness], dict[Work, int]]:
    """Return the pairs whose similarity is `least` or more, and about how many authors have a work like each one."""
    if not works:
        return [], {}
    text = _shares([each.text for each in works])
    compiled = _shares([each.compiled if len(each.compiled) >= MIN_HASHES else set() for each in works])
    rough, authors = np.maximum(text, (text + 2 * compiled) / 3), np.array([len(each.authors) for each in works])
    crowds = {work: max(2, int(authors[rough[at] >= least].sum())) for at, work in enumerate(works)}
    pairs = []
    for at, work in enumerate(works):
        near = np.flatnonzero(rough[at, :at] >= least - 0.1)  # a sample can be a little out
        closest = {*near[np.argsort(-rough[at, near], kind="stable")[:CLOSEST]]}
        closest.update(other for other in near[:CLOSEST] if works[other].is_reference)
        pairs += [found for other in closest if (found := likeness(works[other], work)).similarity >= least]
    return pairs, crowds


def _share(first: set[int], second: set[int]) -> float:
    return float(_of_the_shorter(len(first & second), len(first), len(second)))


def _shares(hashes: Sequence[set[int]]) -> np.ndarray:
    """Return the share of every two sets. The longest common subsequence of two sorted sets is their intersection."""
    step = max(1, math.ceil(np.median([len(each) for each in hashes if each] or [0]) / SAMPLE))
    sampled = [sorted(value for value in each if value % step == 0) for each in hashes]
    common = cdist(sampled, sampled, scorer=LCSseq.similarity, dtype=np.float32, workers=-1)
    sizes = np.array([len(each) for each in sampled], np.float32)
    return _of_the_shorter(common, sizes[:, None], sizes)


def _of_the_shorter(common: ArrayLike, first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the share of the shorter answer that is common, so that padding a copy does not hide it.

    A long answer holds much of a short one by chance, so the shorter counts as at least half of the longer.
    """
    return np.divide(common, np.maximum(np.maximum(np.minimum(first, second), np.maximum(first, second) / 2), 1))
