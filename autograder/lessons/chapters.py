"""The chapters of the course site. Notebooks name a chapter by number and get its address here."""

import os
from dataclasses import dataclass

from autograder.course import CourseError
from autograder.lessons.catalog import find_files, read_toml

SITE_VARIABLE = "KERNEL_COURSE_SITE"


@dataclass(frozen=True)
class Chapter:
    number: int
    title: str
    slug: str

    @property
    def address(self) -> str:
        """The page's path from the site's root."""
        return f"chapters/{self.slug}.html"

    def link(self) -> str | None:
        """Return the page's full address, or None unless KERNEL_COURSE_SITE says where the site is served."""
        site = os.environ.get(SITE_VARIABLE)
        return f"{site.rstrip('/')}/{self.address}" if site else None


def chapters() -> dict[int, Chapter]:
    """Return them by number, from course/book/chapters.toml."""
    listed = read_toml(find_files("book/chapters.toml")[-1])["chapter"]
    return {number: Chapter(number, **fields) for number, fields in enumerate(listed, start=1)}


def find_chapter(number: int) -> Chapter:
    if number not in chapters():
        raise CourseError(f"There is no chapter {number}. The book has {len(chapters())}.")
    return chapters()[number]
