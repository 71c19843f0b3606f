"""A real JupyterHub on loopback, whose users have accounts on this machine for as long as it runs."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests
import websocket
from handed_out import PACKAGES, install_checker, unzip

PATIENCE_SECONDS = 300
needs_a_hub = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("configurable-http-proxy"),
    reason="a hub needs root, to make its users, and configurable-http-proxy",
)


@dataclass(frozen=True)
class Account:
    name: str
    password: str
    home: Path


@contextmanager
def machine(*roles):
    """A folder that everyone can enter, and an account for each role. All are removed afterwards."""
    with ExitStack() as stack:
        top, accounts = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kernel-course-hub-"))), []
        top.chmod(0o755)
        for role in roles:
            account = Account(f"{role}_{secrets.token_hex(3)}", secrets.token_hex(), top / role)
            subprocess.run(["useradd", "--create-home", "--home-dir", account.home, account.name], check=True)
            stack.callback(subprocess.run, ["userdel", "--force", account.name], check=True)
            subprocess.run(["chpasswd"], input=f"{account.name}:{account.password}", text=True, check=True)
            account.home.chmod(0o755)  # as on many systems
            accounts.append(account)
        yield top, accounts


def give(folder, account):
    subprocess.run(["chown", "-hR", f"{account.name}:", folder], check=True)


def install_handout(archive, top):
    """Unpack and install a handout where every user can run it, and return its folder."""
    unzip(archive, top)
    named = f"/usr/bin/python3.{sys.version_info.minor}"
    pythons = [each for each in (Path(sys.executable).resolve(), Path(named)) if each.exists() and _is_public(each)]
    if not pythons:
        pytest.skip("no Python of this version can be run by other users")
    packages = (
        PACKAGES if _is_public(PACKAGES) else shutil.copytree(PACKAGES, top / PACKAGES.name, copy_function=os.link)
    )
    scripts = install_checker(top / "kernel-course", pythons[0], packages)
    for name in ("jupyterhub-singleuser", "alembic"):
        text = Path(sys.executable).with_name(name).read_text().partition("\n")[2]
        (scripts / name).write_text(f"#!{scripts / 'python'}\n{text}")
        (scripts / name).chmod(0o755)
    return top / "kernel-course"


def _is_public(path):
    return all(folder.stat().st_mode & 0o001 for folder in path.parents)


@contextmanager
def running_hub(folder):
    """Start the hub of this folder's jupyterhub_config.py, on ports that are free, and give its address."""
    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        address, api, proxy = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in free)
    (folder / "local_config.py").write_text(
        f"c.JupyterHub.bind_url = {address!r}\nc.JupyterHub.hub_bind_url = {api!r}\n"
        f"c.ConfigurableHTTPProxy.api_url = {proxy!r}\n"
        "c.Spawner.environment = {'OMP_NUM_THREADS': '1', 'OPENBLAS_NUM_THREADS': '1'}\n"
    )
    log, environment = folder.parent / "hub.log", {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    with log.open("w") as file:
        command = [folder / ".venv/bin/python", "-m", "jupyterhub", "-f", "jupyterhub_config.py"]
        hub = subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "JupyterHub is now running" not in log.read_text():
            assert hub.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        yield address
    finally:
        hub.terminate()
        hub.wait()
        print(log.read_text()[-8000:])  # which pytest shows after a failure


class Person:
    """Somebody who has signed in, and asks their own server what their browser would."""

    def __init__(self, address, account):
        self.address, self.name, self._session = address, account.name, requests.Session()
        self._session.trust_env = False
        self.get("/hub/login")
        form = {"username": account.name, "password": account.password, "_xsrf": self._session.cookies["_xsrf"]}
        self._session.post(f"{address}/hub/login", data=form, timeout=PATIENCE_SECONDS).raise_for_status()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.get("/hub/").url.startswith(f"{address}/user/"):
            assert time.monotonic() < deadline
            time.sleep(0.5)

    def get(self, path):
        return self._session.get(self.address + path, timeout=PATIENCE_SECONDS)

    def ask(self, method, path, /, **body):
        token = self._session.cookies.get("_xsrf", path=f"/user/{self.name}/")
        url, headers = f"{self.address}/user/{self.name}/{path}", {"X-XSRFToken": token}
        reply = self._session.request(method, url, json=body or None, headers=headers, timeout=PATIENCE_SECONDS)
        reply.raise_for_status()
        assert reply.json().get("success", True), reply.text
        return reply.json()

    def press(self, button, assignment):
        """In the Assignment List."""
        return self.ask("POST", f"assignments/{button}", course_id="kernel-course", assignment_id=assignment)

    def run(self, folder, *cells):
        """The outputs of each cell, as one text, from a new kernel."""
        kernel = f"api/kernels/{self.ask('POST', 'api/kernels', path=folder)['id']}"
        url = f"{self.address}/user/{self.name}/{kernel}/channels"
        cookie = self._session.prepare_request(requests.Request("GET", url)).headers["Cookie"]
        options = {"cookie": cookie, "timeout": PATIENCE_SECONDS, "http_no_proxy": ["127.0.0.1"]}
        with closing(websocket.create_connection(url.replace("http", "ws", 1), **options)) as channel:
            return [_execute(channel, cell) for cell in cells]


def _execute(channel, code):
    header = {"msg_id": secrets.token_hex(), "msg_type": "execute_request", "session": "test", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    channel.send(json.dumps(request | {"content": {"code": code, "silent": False, "stop_on_error": False}}))
    texts = []
    while True:
        message = json.loads(channel.recv())
        content = message["content"]
        if message["parent_header"].get("msg_id") == header["msg_id"] and message["channel"] == "iopub":
            if content.get("execution_state") == "idle":
                return "".join(texts)
            texts += [content.get("text", ""), content.get("data", {}).get("text/plain", ""), content.get("ename", "")]
