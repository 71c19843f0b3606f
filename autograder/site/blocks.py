"""The recurring blocks of a chapter: {quiz}, {interactive}, {spec}, {result} and {progress}."""

from html import escape
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from autograder.lessons import interactives
from autograder.lessons.chapters import chapters
from autograder.lessons.quiz import find_quiz
from autograder.report.html import render


def raw(html: str) -> nodes.raw:
    return nodes.raw("", html, format="html")


class _Folding(SphinxDirective):
    required_arguments = 1
    final_argument_whitespace = True
    has_content = True

    def folded(self, kind: str, summary: str) -> list[nodes.Node]:
        self.assert_has_content()
        opening = raw(f'<details class="kc-fold kc-{kind}"><summary>{escape(summary)}</summary>')
        return [opening, *self.parse_content_to_nodes(), raw("</details>")]


class Interactive(_Folding):
    """The argument names it, and the content is its expert note."""

    def run(self) -> list[nodes.Node]:
        return [raw(interactives.embedded(self.arguments[0])), *self.folded("expert", "Expert note")]


class Spec(_Folding):
    """A figure from a data sheet, with an everyday comparison."""

    def run(self) -> list[nodes.Node]:
        return self.folded("spec", self.arguments[0])


class Result(_Folding):
    """A measurement that a notebook asks its reader to predict. The argument names the day."""

    def run(self) -> list[nodes.Node]:
        return self.folded("result", f"What was measured (open after {self.arguments[0]})")


class Quiz(SphinxDirective):
    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        address = self.arguments[0]
        return [raw(render("quiz.html", address=address, questions=find_quiz(address)))]


class Progress(SphinxDirective):
    """In a chapter, its mark. Elsewhere, the marks of all of them. course.js fills them in."""

    def run(self) -> list[nodes.Node]:
        home = "../" * self.env.docname.count("/")
        own = [chapter for chapter in chapters().values() if chapter.address == f"{self.env.docname}.html"]
        lines = [
            f'<div data-chapter="{chapter.slug}"><label><input type="checkbox"> I have read chapter {chapter.number}'
            f"</label>{'' if own else f', <a href={home}{chapter.address}>{chapter.title}</a>'} <small></small></div>"
            for chapter in own or chapters().values()
        ]
        return [raw(f'<div class="kc-progress">{"".join(lines)}</div>')]


def setup(app: Sphinx) -> dict[str, Any]:
    for directive in (Interactive, Spec, Result, Quiz, Progress):
        app.add_directive(directive.__name__.lower(), directive)
    app.connect("config-inited", lambda _, config: config.html_static_path.append(str(interactives.STYLE)))
    app.add_css_file(interactives.STYLE.name)
    return {}
