"""Sanitize a student's Markdown, so that it runs nothing and fetches nothing from elsewhere.

Formgrader and the feedback page render Markdown's HTML as it is.
"""

import re
from typing import Any

_TAG = re.compile(r"<(?=[A-Za-z/!?])")
# Up to the start of a link's address, unless that is a web page, a pasted picture or plainly a file's name.
_ODD_LINK = re.compile(r"\][(:]\s*(?!https?://|attachment:)(?=[\w+.-]*[^\w+.\-/#\s)])")
# A pasted picture, or one beside the notebook.
_OWN_PICTURE = r"(?:attachment:[\w.-]+|(?:\./)?\w[\w./%-]*\.(?i:png|jpe?g|gif))"
_OTHER_ADDRESS = re.compile(rf"\][(:](?!\s*{_OWN_PICTURE}(?:[\s)]|$))")
# The mark that makes a link a picture, unless the whole of it is plainly one of the student's own.
_OTHER_PICTURE = re.compile(rf"""!(?=\[)(?!\[[^][\\`$<\n]*\]\({_OWN_PICTURE}(?: +"[^][\\"\n]*")?\))""")
# MathJax's commands that take an address or CSS.
_TEX_WITH_ADDRESS = re.compile(r"\\(?=(?:href|style|bbox|mmlToken|unicode)(?![A-Za-z]))")
_CHARACTER_REFERENCE = re.compile(r"&(?=#|bsol;)")  # MathJax reads the page, where it has become its character
_WORD_JOINER = "\u2060"  # invisible, and unlike `&lt;` it leaves `a<b` right in code and in mathematics too
_ATTACHMENT = re.compile(r"attachment:([\w.-]*)")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\n]+")
_PICTURES = ("image/png", "image/jpeg", "image/gif")


def sanitize(markdown: str) -> str:
    """Return the text with its HTML shown as text, and with a link in place of each picture from elsewhere."""
    patterns = [_TAG, _ODD_LINK, _CHARACTER_REFERENCE, _TEX_WITH_ADDRESS]
    patterns += [_OTHER_PICTURE] if _OTHER_ADDRESS.search(markdown) else []
    for pattern in patterns:
        markdown = pattern.sub(rf"\g<0>{_WORD_JOINER}", markdown)
    return markdown


def inline_code(text: str) -> str:
    """Return the text as one line of inline code, so that none of it is read as Markdown."""
    return sanitize(f"`{' '.join(text.replace('`', chr(39)).split())}`")


def pictures(attachments: Any) -> dict[str, dict[str, str]]:
    """Return a cell's pasted pictures, except for formats that can hold a script."""
    kept: dict[str, dict[str, str]] = {}
    for name, bundle in attachments.items() if isinstance(attachments, dict) else ():
        for kind in _PICTURES if isinstance(bundle, dict) else ():
            if isinstance(data := bundle.get(kind), str) and _BASE64.fullmatch(data):
                kept[name] = {kind: data}
    return kept


def without_lost_pictures(markdown: str, kept: dict[str, dict[str, str]]) -> str:
    """Break the links to missing attachments, since nbconvert refuses a notebook that has one."""

    def checked(match: re.Match[str]) -> str:
        found = match[1] in kept and markdown.startswith((")", " "), match.end())
        return match[0] if found else f"attachment{_WORD_JOINER}:{match[1]}"

    return _ATTACHMENT.sub(checked, markdown)
