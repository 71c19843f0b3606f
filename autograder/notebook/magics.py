"""The cell magics. Each keeps its cell's text under a name, for checks and calls to use."""

import re
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import display

from autograder.findings import AnswerError
from autograder.judge.diagnosis.source import with_source_cause
from autograder.judge.other_cards import with_other_card
from autograder.judge.verdict import Failure
from autograder.notebook.callables import CudaKernel, Launcher, current_device
from autograder.notebook.showing import show
from autograder.notebook.workspace import workspace
from autograder.plan import Part, Target
from autograder.planner.nvrtc import check_source
from autograder.planner.protocol import Reply
from autograder.report.content import failure_report

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r"(template\s*<[^;{]*?)?__global__[^;{]*?\b(?!__launch_bounds__)(\w+)\s*\([^;{]*\{")


@magics_class
class CourseMagics(Magics):
    shell: Any

    @cell_magic
    def cuda(self, line: str, cell: str) -> None:
        """%%cuda NAME [--ptx]: compile CUDA C++. Each `__global__` function becomes `kernels.FUNCTION`."""
        words = line.split()
        name = _keep("cuda", " ".join(word for word in words if word != "--ptx") or "cuda", cell)
        answer = workspace().answer(name)
        workspace().judge.sandbox.warm_up()  # a launcher is likely to follow
        target, compiled_for = current_device().target, partial(_compiled, answer.cuda)
        if finding := compiled_for(target).finding:
            failure = with_other_card(Failure(with_source_cause(finding, answer)), target, compiled_for)
            show(failure_report(name, answer, failure))
        elif "--ptx" in words:
            _show_ptx(name)

    @cell_magic
    def launcher(self, line: str, cell: str) -> None:
        """%%launcher NAME: define the function NAME, which launches the kernels of the `%%cuda NAME` cell."""
        self._define_launcher(line, cell)

    @cell_magic
    def triton(self, line: str, cell: str) -> None:
        """%%triton NAME: define Triton kernels, and the function NAME that launches them."""
        self._define_launcher(line, cell)

    @cell_magic
    def answer(self, line: str, cell: str) -> None:
        """%%answer NAME: an ordinary Python cell that defines the function NAME."""
        name = _keep("python", line.strip(), cell)
        with workspace().history.nested():
            # IPython drops blank lines from the top of a cell, and a traceback's line numbers would follow.
            self.shell.run_cell("#" + workspace().answer(name).python)

    def _define_launcher(self, line: str, cell: str) -> None:
        name = _keep("python", line.strip(), cell)
        self.shell.user_ns[name] = Launcher(name, name)
        workspace().judge.sandbox.warm_up()


def _compiled(source: str, target: Target) -> Reply:
    try:
        check_source(source, target)
    except AnswerError as error:
        return Reply(finding=error.finding)
    return Reply()


def _show_ptx(cell: str) -> None:
    source = _COMMENT.sub("", workspace().answer(cell).cuda)
    for template, name in _KERNEL.findall(source):
        if template:
            print(f'{name} is a template, so name an instance of it: kernels["{name}<...>"].ptx()')
        elif shown := CudaKernel(name, cell).ptx():
            display(shown)


def _keep(part: Part, name: str, cell: str) -> str:
    if not name.isidentifier():
        raise UsageError("The first line needs one name after the magic, such as `%%launcher my_kernel`.")
    state = workspace()
    state.store(name, part, "\n" * state.history.magic_line + cell)  # so that line numbers are the cell's
    state.history.note_stored((name, part))
    return name
