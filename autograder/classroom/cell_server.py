"""The process that runs test cells. It holds answers only as text, and hands them to the sandbox."""

import contextlib
from typing import Any

from IPython.core.displaypub import CapturingDisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from pydantic import TypeAdapter
from traitlets.config import Config

from autograder.child_process import parent_channel
from autograder.notebook.workspace import Submission, workspace
from autograder.plan import Record

OUTPUTS = TypeAdapter(list[dict[str, Any]])  # as a notebook stores them


class CellRequest(Record):
    source: str
    submission: Submission | None = None  # begins a notebook


def main() -> None:
    parent = parent_channel()
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}), colors="nocolor")
    with contextlib.suppress(EOFError):
        while True:
            request = CellRequest.model_validate_json(parent.receive_line())
            if request.submission:
                shell.reset(new_session=False)
                workspace().begin(request.submission)
            parent.send_line(OUTPUTS.dump_json(_outputs(shell, request.source)).decode())


def _outputs(shell: InteractiveShell, source: str) -> list[dict[str, Any]]:
    shell.display_pub = displays = CapturingDisplayPublisher()
    with capture_output(display=False) as captured:
        done = shell.run_cell(source)
    shown = [
        {"output_type": "display_data", "data": each["data"], "metadata": each["metadata"] or {}}
        for each in displays.outputs
    ]
    if (error := done.error_before_exec or done.error_in_exec) is not None:
        described = {"ename": type(error).__name__, "evalue": str(error), "traceback": captured.stdout.splitlines()}
        return [*shown, {"output_type": "error", **described}]
    if done.result is not None:
        result = {"data": {"text/plain": repr(done.result)}, "metadata": {}, "execution_count": None}
        shown.append({"output_type": "execute_result", **result})
    return shown


if __name__ == "__main__":
    main()
