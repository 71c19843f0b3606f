"""How long a learner waits for a check and its speed after an edit, on the simulator: the median of five edits.

python benchmarks/check_latency.py [ID ...]
"""

import statistics
import sys
import time

from autograder.answer import Answer
from autograder.course import Course
from autograder.exercises import all_exercises, find_exercise
from autograder.judge.judge import Judge

EDITS = 5


def main(ids: list[str]) -> None:
    with Judge("sim") as judge:
        for exercise in map(find_exercise, ids or all_exercises()):
            reference, seconds = Course.shipped().solution(exercise.id), []
            for edit in range(EDITS):
                # Moving every line defeats the compilers' caches, as a real edit does.
                answer = Answer(python="\n" * edit + reference.python, cuda="\n" * edit + reference.cuda)
                began = time.perf_counter()
                verdict = judge.correctness(exercise, answer)
                if not verdict.passed:
                    sys.exit(f"{exercise.id} failed")
                if exercise.speed:
                    judge.speed(verdict)
                seconds.append(time.perf_counter() - began)
            print(f"{exercise.id:24}{statistics.median(seconds):5.2f} s")


if __name__ == "__main__":
    main(sys.argv[1:])
