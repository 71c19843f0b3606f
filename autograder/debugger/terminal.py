"""The debugger at a prompt."""

from contextlib import suppress

from autograder.debugger.commands import HELP, CommandError, run
from autograder.debugger.panels import Panels
from autograder.debugger.session import Debugger
from autograder.debugger.text import WINDOW, as_text


def text_after(debugger: Debugger, commands: str) -> str:
    run(debugger, commands)
    return as_text(Panels(debugger).view(WINDOW))


def converse(debugger: Debugger) -> None:
    """Read commands up to `quit` or the end of the input. An empty line repeats the last."""
    import readline  # noqa: F401  (gives `input` its history and editing)

    command = "step"
    with suppress(EOFError):
        while (command := input("\n(debug) ").strip() or command) not in ("quit", "q", "exit"):
            try:
                print(f"{HELP}\nquit" if command == "help" else text_after(debugger, command))
            except CommandError as error:
                print(error)
