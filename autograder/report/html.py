"""HTML from templates. Everything is escaped, so an answer's text stays text."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from autograder.report.content import Report


def as_html(report: Report) -> str:
    return render("report.html", report=report)


def render(template: str, **context: object) -> str:
    return environment().get_template(template).render(context)


@cache
def environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("autograder.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "markdown": _markdown}
    return environment


def _prose(text: str) -> Markup:
    """Escape plain text, and set what is in `backticks` as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _markdown(text: str) -> Markup:
    from markdown_it import MarkdownIt

    return Markup(MarkdownIt("js-default").renderInline(text))
