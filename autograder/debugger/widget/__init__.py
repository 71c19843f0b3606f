"""The debugger under a cell. The kernel draws each view as HTML, and the browser sends back commands."""

from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from traitlets import Dict

from autograder.debugger.commands import CommandError, run
from autograder.debugger.panels import Panels
from autograder.debugger.session import Debugger
from autograder.debugger.terminal import text_after
from autograder.debugger.widget.drawing import as_html

# Of a widget whose kernel has gone, JupyterLab says only "model not found". This shows there, and nowhere else.
ONCE_GONE = """<style>
.kd-gone, .jp-OutputArea:has(.kd) > :has(.kd-gone) { display: none; }
.jp-OutputArea .kd-gone { display: block; animation: kd-late 3s; }
@keyframes kd-late { from, to { visibility: hidden; } }
</style><div class="kd-gone">The debugger closes with the notebook's kernel. Run this cell again.</div>"""


class DebuggerWidget(AnyWidget):
    _esm = Path(__file__).with_name("debugger.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("debugger.css").read_text(encoding="utf-8")
    page = Dict().tag(sync=True)  # its `turn` changes with every command, so that each gets a reply

    def __init__(self, debugger: Debugger, commands: str = "") -> None:
        super().__init__()
        self._debugger = debugger
        self.carry_out(commands)
        self.on_msg(self._receive)

    def carry_out(self, commands: str) -> None:
        self._message = ""
        try:
            run(self._debugger, commands)
        except CommandError as error:
            self._message = str(error)
        finally:
            html = as_html(Panels(self._debugger).view(), self._message)
            self.page = {"turn": self.page.get("turn", 0) + 1, "html": html}

    def _receive(self, widget: Any, commands: Any, buffers: Any) -> None:
        self.carry_out(str(commands))

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Add the view as text, for a saved notebook that is read with no kernel."""
        data, metadata = super()._repr_mimebundle_(**options)
        text = "\n\n".join(filter(None, (self._message, text_after(self._debugger, ""))))
        return data | {"text/plain": text}, metadata
