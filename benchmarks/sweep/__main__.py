"""On a GPU: python -m benchmarks.sweep [FAMILY ...] [--save]"""

import argparse
import sys
from contextlib import closing
from importlib import import_module, metadata
from pathlib import Path

from autograder import results
from autograder.answer import Answer
from autograder.course import Course
from autograder.devices.gpu import executor
from autograder.findings import AnswerError
from autograder.planner import nvrtc
from autograder.planner.sandbox import Sandbox
from benchmarks.sweep.family import RECORDED, Family, Sweep
from benchmarks.sweep.measuring import WrongOutputError, measure
from benchmarks.sweep.table import introduction, table

FAMILIES = sorted(path.stem for path in Path(__file__).with_name("families").glob("*.py"))


def sweep(family: Family, files: list[Path], shapes: str) -> Sweep:
    answers = {name: Course.shipped().solution(name) for name in family.solutions}
    answers |= {path.stem: Answer.from_file(path) for path in files}
    measured = []
    with closing(Sandbox()) as sandbox:
        for case in (case for case in family.cases if shapes in case.shape):
            try:
                measured.append(measure(sandbox, family, answers, case))
            except (AnswerError, WrongOutputError) as error:
                sys.exit(f"At {case.shape}: {error}")
            print(measured[-1].model_dump_json(include={"case", "baselines", "solutions"}), file=sys.stderr, flush=True)
    if not measured:
        sys.exit(f"No shape of {family.title} has {shapes!r} in it.")
    return Sweep(measured_on=provenance(family), title=family.title, note=family.note, shapes=measured)


def provenance(family: Family) -> results.Provenance:
    """Return the card and the versions, with those of the peers."""
    here = results.Provenance.here(executor.card().name, executor.card().driver_cuda, nvrtc.version())
    packages = metadata.packages_distributions()
    peers = {name: metadata.version(name) for peer in family.peers for name in packages.get(peer.needs, ())}
    return here.model_copy(update={"versions": here.versions | peers})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"by default all: {', '.join(FAMILIES)}")
    parser.add_argument("--save", action="store_true", help="record the results, for tools/performance_table.py")
    parser.add_argument(
        "--also", type=Path, action="append", default=[], metavar="FILE.py", help="another answer to time"
    )
    parser.add_argument("--shapes", default="", metavar="TEXT", help="only the shapes with this text, as in 'm = 16,'")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {min(unknown)}; there are {', '.join(FAMILIES)}")
    if options.save and (options.also or options.shapes):
        parser.error("--save records a family as it is, so it goes with neither --also nor --shapes")
    for name in options.families or FAMILIES:
        found = sweep(import_module(f"benchmarks.sweep.families.{name}").FAMILY, options.also, options.shapes)
        print(f"{found.title}. {introduction(found)}\n\n{table(found)}\n", flush=True)
        if options.save:
            results.save(found, RECORDED / f"{name}.json")


if __name__ == "__main__":
    main()
