"""Time `class roster` on a gradebook from Canvas: when its students are new, and when they are known.

.venv/bin/python benchmarks/large_roster.py [STUDENTS]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from autograder.classroom.commands import create_course
from autograder.course import Course


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(students: int) -> None:
    rows = (f'"Last{n}, First{n}",{1000 + n},S{n},student{n},Section {n % 20},\n' for n in range(students))
    with tempfile.TemporaryDirectory() as scratch:
        root = create_course(Course.shipped(), Path(scratch, "course"), "week1").root
        (root / "roster.csv").write_text(f"Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (501)\n{''.join(rows)}")
        for kind in ("new", "known"):
            before, command = processor_seconds(), [sys.executable, "-m", "autograder", "class", "roster", "roster.csv"]
            subprocess.run(command, cwd=root, stdout=subprocess.DEVNULL, check=True)
            print(f"{students:,} {kind} students: {processor_seconds() - before:.1f} processor seconds.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
