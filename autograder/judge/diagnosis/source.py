"""Explain errors that come from Python and NumPy habits, where the compiler's message does not point to them."""

import re
from dataclasses import dataclass

from autograder.answer import Answer
from autograder.findings import Finding, Site
from autograder.judge.diagnosis.evidence import Cause, explained, with_certain_cause

# An operand, then what C++ takes for a comment, and in that the end of a statement.
_FLOOR_DIVISION = re.compile(r"^[^/;]*[\w)\]]\s*//\s*[\w(][^;]*[;{]")
_TWO_INDICES = re.compile(r"\w\s*\[[^\[\]()]*,[^\[\]()]*\]")
_FOREIGN_FUNCTION = re.compile(r"Unsupported function referenced: <[^>]*?(?:ufunc|function|method) '?(\w+)")
_UNDEFINED = re.compile(r"NameError\(.(\w+) is not defined")
LINES_BACK = 3


@dataclass(frozen=True)
class ErrorPattern:
    name: str
    error: str  # a pattern in the compiler's words
    code: str  # and one in the line that they are about
    advice: str


ERROR_PATTERNS = (
    ErrorPattern(
        "python_power",
        r'operand of "\*" must be a pointer',
        r"[\w)\]]\s*\*\*\s*[\w(-]",
        "C++ has no `**`. Write `x * x`, or `powf(x, y)`, or for a power of two `1 << k` or `ldexpf(1.0f, k)`.",
    ),
    ErrorPattern(
        "value_for_address",
        r'overloaded function "atomic',
        r"\batomic\w+\(\s*\w+\s*\[",
        "An atomic's first argument is an address. `x[i]` is a value, and `&x[i]` is its address.",
    ),
    ErrorPattern(
        "true_division",
        r"pointer<\w+> and triton\.language\.float|triton\.language\.float\d+ and pointer<",
        "",
        "An offset must be a whole number, and this one is a float. In Triton, as in Python, `/` gives a float and "
        "`//` a whole number.",
    ),
    ErrorPattern(
        "comparison_not_bracketed",
        "simultaneous multiple comparison",
        "",
        "`&` and `|` bind more tightly than `<`, and Triton does not chain comparisons. Put each in brackets of its "
        "own, as in `(i < m) & (j < n)`.",
    ),
    ErrorPattern(
        "numpy_function",
        r"has no attribute '(?i:inf|infinity|nan)'",
        r"\btl\.",
        'Triton has no names for these values. Write `float("inf")` or `float("nan")`.',
    ),
)


def with_source_cause(finding: Finding, answer: Answer) -> Finding:
    """Add a likely cause to the finding of an answer that did not compile or could not be planned."""
    if finding.cause or not finding.sites:
        return finding
    return (
        _floor_division(finding, answer)
        or _foreign_function(finding, answer)
        or _out_of_scope(finding, answer)
        or explained(finding, _known_error(finding, answer))
    )


def indexed_as_in_numpy(finding: Finding, answer: Answer) -> Cause | None:
    """Detect `x[row, col]` in C++, which compiles with a warning and can fail in any way."""
    warned = (site for site in finding.sites if "expression has no effect" in site.note)
    if any(_TWO_INDICES.search(answer.line(site.part, site.line)) for site in warned):
        advice = "In C++ a comma throws away what is on its left, so `x[row, col]` means `x[col]`."
        return Cause("wrong_index", f"{advice} A pointer takes one flat index, and a declared array `x[row][col]`.")
    return None


def _known_error(finding: Finding, answer: Answer) -> Cause | None:
    for site in finding.sites:
        for pattern in ERROR_PATTERNS:
            words, code = f"{finding.message} {site.note}", answer.line(site.part, site.line)
            if re.search(pattern.error, words) and re.search(pattern.code, code):
                return Cause(pattern.name, pattern.advice)
    return None


def _floor_division(finding: Finding, answer: Answer) -> Finding | None:
    if finding.kind != "compile_error" or finding.sites[0].part != "cuda":
        return None
    reported = finding.sites[0].line
    for line in range(max(1, reported - LINES_BACK), reported + 1):
        if _FLOOR_DIVISION.match(answer.line("cuda", line)):
            site = Site(part="cuda", line=line, note="`//` starts a comment, so the rest of this line is lost")
            advice = "In C++, `/` between two integers divides and drops the remainder."
            return with_certain_cause(finding, Cause("python_division", advice, sites=(site,)))
    return None


def _foreign_function(finding: Finding, answer: Answer) -> Finding | None:
    """Find the line of a Triton kernel that calls NumPy, `math` or torch. Triton itself blames the launch."""
    if found := _FOREIGN_FUNCTION.search(finding.message):
        for line, text in enumerate(answer.python.split("\n"), 1):
            if re.search(rf"(?<!tl\.)\b{found[1]}\(", text.partition("#")[0]):
                site = Site(part="python", line=line, note=f"this `{found[1]}` is not Triton's")
                advice = "A kernel cannot call NumPy, `math` or torch. It has the functions of `tl`, such as `tl.exp`."
                return with_certain_cause(finding, Cause("numpy_function", advice, sites=(site,)))
    return None


def _out_of_scope(finding: Finding, answer: Answer) -> Finding | None:
    """Find where a name that Triton does not know was set, inside a loop or a branch that has ended."""
    used = finding.sites[0]
    if used.part == "python" and (found := _UNDEFINED.search(used.note)):
        lines = answer.python.split("\n")[: used.line]
        for line, text in reversed(list(enumerate(lines[:-1], 1))):
            if text.startswith("def "):
                break
            if re.match(rf"\s{{5,}}(?:\w+, )*{found[1]}(?:, \w+)* =", text):
                site = Site(part="python", line=line, note=f"sets `{found[1]}` for this loop or branch alone")
                advice = (
                    "In Triton, unlike Python, a name that is first set inside a loop or a branch ends with it. "
                    "Give it a first value before that, of the shape and type that it will have."
                )
                return explained(finding, Cause("out_of_scope", advice, sites=(site,)))
    return None
