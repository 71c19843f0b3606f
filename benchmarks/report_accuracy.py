"""Print the first finding for each wrong answer in a folder, beside its stated mistake, and score its lines.

python benchmarks/report_accuracy.py FOLDER [WORD ...]

The folder has ID__NAME.wrong.py (and .cu), and index.json: a list of {"id", "name", "mistake", "lines", "file"}, where
`lines` are those of the mistake in the "cu" or the "py" file. Words choose the answers whose names contain one.
Whether a report names the cause, and whether it misleads, is left to the reader.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from autograder.answer import Answer
from autograder.exercises import find_exercise
from autograder.judge.judge import Judge
from autograder.judge.verdict import Failure
from autograder.report.content import correctness_report
from autograder.report.text import as_text

PARTS = {"cu": "cuda", "py": "python"}


def score(failure: Failure | None, part: str, lines: list[int]) -> str:
    if failure is None:
        return "passes"
    hits = [site.part == part and site.line in lines for site in failure.finding.sites]
    return "no line" if not hits else "first line" if hits[0] else "a later line" if any(hits) else "other lines"


def main(folder: Path, words: list[str]) -> None:
    scores = Counter[str]()
    with Judge("sim") as judge:
        for entry in json.loads((folder / "index.json").read_text()):
            name = f"{entry['id']}__{entry['name']}"
            if words and not any(word in name for word in words):
                continue
            answer, began = Answer.from_file(folder / f"{name}.wrong.py"), time.process_time()
            verdict = judge.correctness(find_exercise(entry["id"]), answer)
            scores[found := score(verdict.failure, PARTS[entry["file"]], entry["lines"])] += 1
            print(f"## {name}: {found} ({time.process_time() - began:.1f} s in the judge)")
            print(f"Mistake, on {entry['file']} lines {entry['lines']}: {entry['mistake']}")
            print(as_text(correctness_report(verdict)), end="\n\n", flush=True)
    print(f"Of {scores.total()}:", ", ".join(f"{found} {count}" for found, count in scores.most_common()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
