"""Where tasks run: in this process, on workers that it starts, or on a Dask scheduler's."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from autograder.classroom.batch.local import Worker
from autograder.classroom.batch.task import Task, close_worker_directory, perform
from autograder.course import CourseError

if TYPE_CHECKING:
    from distributed import Client

GPU = {"GPU": 1}  # the Dask resource that a worker with a card declares, and that each task on a card takes whole
CONNECT_SECONDS = 20
# Every core has a worker, so a library's own threads would only compete.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
LOST = "The Dask scheduler was lost. Finished students are kept: run the same command again."


@dataclass(frozen=True)
class Pool:
    submit: Callable[[Task], Future[Any]]
    workers: Callable[[], int]  # that can take a task; a cluster may grow and shrink
    spare: int = 0  # tasks to keep waiting, so that no worker waits for the gradebook


@contextlib.contextmanager
def serial_pool() -> Iterator[Pool]:
    def submit(task: Task) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(perform(task))
        except Exception as error:
            future.set_exception(error)
        return future

    try:
        yield Pool(submit, lambda: 1)
    finally:
        close_worker_directory()


@contextlib.contextmanager
def local_pool(most: int, cards: Sequence[str] = ()) -> Iterator[Pool]:
    """Start `most` workers or, if `cards` are named, one for each up to `most`. Nothing listens on a port."""
    variables = [{"CUDA_VISIBLE_DEVICES": card} for card in cards] or [{}] * most
    workers = [Worker(_ONE_THREAD | own) for own in variables[:most]]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def on_an_idle_worker(task: Task) -> dict[str, dict[str, Any]]:
        worker = idle.get()
        try:
            return worker.perform(task)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        yield Pool(lambda task: threads.submit(on_an_idle_worker, task), lambda: len(workers), spare=2)
    except BaseException:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        raise
    finally:
        threads.shutdown()
        for worker in workers:
            worker.close()


def connect(address: str, ca_file: Path | None, cert: Path | None, key: Path | None, no_tls: bool) -> "Client":
    """Connect to a Dask scheduler. Where a TLS file is not given, Dask's own configuration may name it."""
    from distributed import Client, Security

    encrypted = address.startswith(("tls://", "wss://"))
    if encrypted and no_tls:
        raise CourseError(f"{address} uses TLS. Leave out --no-tls.")
    if not encrypted and (not no_tls or ca_file or cert or key):
        raise CourseError(
            f"{address} is not a tls:// address, so whoever can reach it can read the solutions and set the marks. "
            "Start the scheduler with TLS, and give --tls-ca-file, --tls-cert and --tls-key. "
            "Only on a network and machines that no student can use, give --no-tls in their place."
        )
    files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
    security = Security(require_encryption=encrypted, **{name: str(path) for name, path in files.items() if path})
    named = security.get_tls_config_for_role("client")
    if encrypted and not (named["ca_file"] and named["cert"]):
        raise CourseError(f"{address} needs --tls-ca-file and --tls-cert, and --tls-key if the key is a file apart.")
    try:
        return Client(address, security=security, set_as_default=False, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        cause = f"{error} ({error.__cause__})" if error.__cause__ else error
        whom = "with these TLS files " if encrypted else ""
        raise CourseError(f"No Dask scheduler answers {whom}at {address}: {cause}") from error


@contextlib.contextmanager
def scheduler_pool(client: "Client", device: str) -> Iterator[Pool]:
    executor = client.get_executor(pure=False, resources=GPU if device == "gpu" else None)

    def workers() -> int:
        if client.status != "running":
            raise CourseError(LOST)
        known = client.scheduler_info(n_workers=-1)["workers"].values()
        return sum(int(each["resources"].get("GPU", 0)) if device == "gpu" else each["nthreads"] for each in known)

    yield Pool(lambda task: executor.submit(perform, task), workers, spare=2)


def visible_cards() -> Sequence[str]:
    """Return the name of each card, as CUDA_VISIBLE_DEVICES spells it."""
    from cuda.bindings import driver

    if listed := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return listed.split(",")
    driver.cuInit(0)
    return [str(number) for number in range(driver.cuDeviceGetCount()[1])]
