"""Each page is one HTML file with no scripts. Everything is escaped, so names, answers and messages stay text."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from autograder.classroom.copies.record import Copies
from autograder.classroom.overview.summary import summarize
from autograder.classroom.records.folder import Classroom
from autograder.classroom.records.standing import Standing
from autograder.classroom.records.totals import Total


@dataclass(frozen=True)
class Distribution:
    name: str
    percents: list[float]

    @property
    def bins(self) -> list[int]:
        """The number of scores in each tenth. The last has full marks too, and any over them."""
        counts = Counter(min(int(round(percent, 6) // 10), 9) for percent in self.percents)
        return [counts[tenth] for tenth in range(10)]

    @property
    def figures(self) -> list[float]:
        """The mean, the lowest score, the quartiles and the highest."""
        return [float(np.mean(self.percents)), *np.percentile(self.percents, range(0, 101, 25))]


def assignment_page(classroom: Classroom, assignment: str, rows: list[Standing]) -> str:
    scored = (row for row in rows if row.is_scored and row.max_score)
    return _render(
        "assignment.html",
        title=assignment,
        states=Counter(row.state for row in rows),
        distributions=_distributions((row.section, 100 * (row.score_so_far or 0) / row.max_score) for row in scored),
        summary=summarize(classroom, assignment, rows),
        copies=Copies.load(classroom.root, assignment).among({row.student for row in rows}),
    )


def term_page(totals: list[Total]) -> str:
    scores = ((each.who.section, each.percent_so_far) for each in totals if each.percent_so_far is not None)
    states = Counter(each.state for each in totals)
    return _render("term.html", title="The term", states=states, distributions=_distributions(scores), totals=totals)


def _distributions(scores: Iterable[tuple[str, float]]) -> list[Distribution]:
    """Return that of the class and then, if it has several, that of each section."""
    sections = defaultdict(list)
    for section, percent in scores:
        sections[section or "No section"].append(percent)
    everyone = [Distribution("The class", [each for own in sections.values() for each in own])] if sections else []
    return everyone + [Distribution(*each) for each in sorted(sections.items()) if len(sections) > 1]


def _render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["marks"] = lambda value: "" if value is None else f"{round(value, 2):g}"
    return environment.get_template(template).render(**values)
