"""The trusted side of the sandbox: send an answer to a child process, and get plans or values back."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import takewhile

from autograder import values
from autograder.answer import Answer, Reference
from autograder.findings import Finding
from autograder.plan import Plan, Target
from autograder.planner import confinement
from autograder.planner.connection import RefereedRun, ServerConnection, ServerKind
from autograder.planner.driver_sources import sources_of
from autograder.planner.protocol import Arguments, CallRequest, Outline, PlanRequest, RefereedRequest, Reply
from autograder.planner.seal import compiled_seal

_TORCH = ("torch",)


class Sandbox:
    """Holds compiled code between requests, so one Sandbox serves one person's answers.

    `confined` shuts them in, with whichever mechanism works here.
    """

    def __init__(self, confined: bool = False) -> None:
        self._confined = confined
        self._servers: dict[ServerKind, ServerConnection] = {}

    def warm_up(self) -> None:
        """Start importing torch now, while the learner reads."""
        self._server(Answer(), _TORCH).process.start()

    def plan(self, answer: Answer, function: str, target: Target, calls: Sequence[Arguments]) -> Reply:
        server = self._server(answer, _TORCH)
        reply = server.ask(PlanRequest(answer=answer, function=function, target=target, calls=list(calls)))
        return _require_complete(reply, len(reply.plans) == len(calls) and all(reply.plans))

    def plan_some(
        self, answer: Answer, function: str, target: Target, calls: Sequence[Arguments], most_kernels: int
    ) -> list[list[Plan]]:
        """Return the plans of the first calls: until one fails, or they have compiled so many kernels."""
        request = PlanRequest(
            answer=answer, function=function, target=target, calls=list(calls), most_kernels=most_kernels
        )
        return list(takewhile(bool, self._server(answer, _TORCH).ask(request).plans))

    def outline(self, answer: Answer, function: str, target: Target, calls: Sequence[Arguments]) -> list[list[Outline]]:
        """Return the launches of each call, or of the first if time runs out. Nothing is compiled or checked."""
        request = PlanRequest(answer=answer, function=function, target=target, calls=list(calls), only_outlines=True)
        return self._server(answer, _TORCH).ask(request).outlines

    def call(
        self,
        answer: Answer,
        function: str,
        imports: tuple[str, ...],
        calls: Sequence[Sequence[object]],
        refusable: Iterable[int] = (),
        driver: str = "",
    ) -> Reply:
        """Call the function with each list of arguments. For the `refusable` calls, a ValueError is a result."""
        encoded = [values.dumps(list(call)) for call in calls]
        request = CallRequest(
            answer=answer, function=function, imports=imports, driver=driver, sources=sources_of(driver), calls=encoded
        )
        reply = self._server(answer, imports, any_library=bool(driver)).ask(request)
        if wrongly_refused := reply.refusals.keys() - set(refusable):
            first = min(wrongly_refused)
            return reply.model_copy(update={"values": reply.values[: max(first, 0)], "finding": reply.refusals[first]})
        return _require_complete(reply, len(reply.values) == len(calls))

    def refereed(self, answer: Answer, function: str, imports: tuple[str, ...], driver: str) -> closing[RefereedRun]:
        """Return a run whose sealed processes each hold the answer and the driver, for a referee to talk to."""
        if self._confined and not compiled_seal():
            raise confinement.ConfinementError(f"Grading {function} needs libseccomp (`apt install libseccomp2`).")
        request = RefereedRequest(
            answer=answer,
            function=function,
            imports=imports,
            driver=driver,
            sources=sources_of(driver),
            seal=compiled_seal(),
        )
        return closing(RefereedRun(self._server(answer, imports), request))

    def take_references_from(self, other: "Sandbox") -> None:
        """Take over another sandbox's reference servers. They hold nothing of a student's, so they need no restart."""
        for kind in [kind for kind in other._servers if kind.reference]:
            self._servers[kind] = other._servers.pop(kind)

    def close(self) -> None:
        for server in self._servers.values():
            server.process.close(wait=False)

    def _server(self, answer: Answer, imports: tuple[str, ...], any_library: bool = False) -> ServerConnection:
        torch, reference = "torch" in imports, isinstance(answer, Reference)
        offered = confinement.LIBRARIES if torch or any_library else imports
        kind = ServerKind(
            torch, reference, confinement.paths_to_hide(offered) if self._confined and not reference else ()
        )
        if kind not in self._servers:
            self._servers[kind] = ServerConnection(kind, self._confined)
        return self._servers[kind]


def _require_complete(reply: Reply, complete: bool) -> Reply:
    """Return the reply, or a finding if it lacks results and has none: the answer ended its process early."""
    if complete or reply.finding:
        return reply
    return Reply(finding=Finding(kind="python_error", message="The answer ended before it had handled every case."))
