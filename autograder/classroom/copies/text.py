"""An answer's text as n-grams that renaming, reformatting, comments and the order of statements do not change."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pygments.lexers import CudaLexer, PythonLexer
from pygments.token import Comment, Name, Number, String

Language = Literal["cuda", "python", "prose"]
Grams = dict[int, set[int]]  # by each n-gram's hash, the lines that it is on

LENGTH = 6  # tokens in an n-gram
MAX_CHARACTERS = 60_000  # of a cell; the longest reference solution has a third of that
_LEXERS = {"cuda": CudaLexer(), "python": PythonLexer()}
_IGNORED = {*"(),\\", "const", "__restrict__"}  # a formatter, or a whim, adds and removes these
_BUILT_IN = re.compile(r"__\w+|(thread|block|grid)(Idx|Dim)")


class _Token(NamedTuple):
    text: str
    line: int
    is_chosen: bool = False  # a name that the author was free to choose


def grams(text: str, language: Language) -> Grams:
    """Return the n-grams of each statement. A chosen name is known only by where else it comes in the n-gram."""
    found: Grams = defaultdict(set)
    text = text[:MAX_CHARACTERS]
    for statement in _sentences(text) if language == "prose" else _statements(text, language):
        for start in range(max(1, len(statement) - LENGTH + 1)):
            window = statement[start : start + LENGTH]
            texts = [token.text for token in window]
            spelled = " ".join(f"${texts.index(token.text)}" if token.is_chosen else token.text for token in window)
            found[stable_hash(f"{language} {spelled}")].update(token.line for token in window)
    return found


def stable_hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _sentences(text: str) -> Iterator[list[_Token]]:
    lines = enumerate(text.casefold().split("\n"), start=1)
    if words := [_Token(word, number) for number, line in lines for word in re.findall(r"\w+", line)]:
        yield words


def _statements(text: str, language: Language) -> Iterator[list[_Token]]:
    statement: list[_Token] = []
    depth = 0
    for token in (*_tokens(text, language), _Token(";", 0)):
        depth = max(0, depth + (token.text in ("(", "[")) - (token.text in (")", "]")))
        if token.text in (";", "{", "}", "\n"):
            if statement and (token.text != "\n" or not depth):
                yield statement
                statement = []
        elif token.text not in _IGNORED:
            statement.append(token)


def _tokens(text: str, language: Language) -> Iterator[_Token]:
    """Yield the tokens without comments and strings. Only in Python does a line's end count as one."""
    lexed = [*_lexed(text, language)]
    defined = {value for kind, value, _ in lexed if kind in Name.Function or kind in Name.Class}
    for at, (kind, value, line) in enumerate(lexed):
        if kind in Name:
            before, after = _neighbour(lexed, at - 1), _neighbour(lexed, at + 1)
            is_given = before == "." or _BUILT_IN.fullmatch(value) or (after == "(" and value not in defined)
            yield _Token(value, line, is_chosen=not is_given)
        elif kind in Number:
            yield _Token(_number(value), line)
        elif kind not in String:
            yield _Token(value, line)


def _lexed(text: str, language: Language) -> Iterator[tuple[Any, str, int]]:
    line = 1
    for _, kind, value in _LEXERS[language].get_tokens_unprocessed(f"{text}\n"):
        if value.strip() and kind not in Comment:
            yield kind, value.strip(), line
        elif language == "python" and "\n" in value and "\\" not in value:
            yield kind, "\n", line
        line += value.count("\n")


def _number(text: str) -> str:
    """Return one spelling for 255, 0xFF, 255u and 255.0f."""
    plain = text.lower().replace("_", "").replace("'", "")
    try:
        return str(float(int(plain.rstrip("ul"), 0) if plain[:2] in ("0x", "0b") else plain.rstrip("ulf")))
    except (ValueError, OverflowError):
        return plain


def _neighbour(lexed: Sequence[tuple[Any, str, int]], at: int) -> str:
    return lexed[at][1] if 0 <= at < len(lexed) else ""
