"""As much of the Docker Engine API as the prolog and epilog use, with the faults that a real Engine cannot be made to
show at will. tests/cluster/test_tcpx_docker.py runs the real one."""

import json
import re
import socketserver
import struct
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .serving import BackgroundServer, QuietHandler

READY = "Rx Rule Manager server(s) started..."
ROUTES = {"GET /_ping": "ping", "GET /images/(.+)/json": "image", "POST /images/create": "pull",
          "GET /containers/json": "list", "POST /containers/create": "create", "GET /containers/(.+)/json": "inspect",
          "POST /containers/(.+)/start": "start", "POST /containers/(.+)/wait": "wait",
          "GET /containers/(.+)/logs": "logs", "POST /containers/(.+)/stop": "stop",
          "DELETE /containers/(.+)": "remove"}


@dataclass
class Container:
    name: str
    config: dict[str, Any]
    state: str = "created"
    exit_code: int = 0
    log: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_daemon(self) -> bool:
        return self.name.startswith("receive-datapath-manager-")

    def exit(self, code: int) -> None:
        self.exit_code, self.state = code, "exited"


@dataclass
class Call:
    action: str
    target: str  # a container's name, or an image
    version: str
    query: dict[str, str]
    http: QuietHandler
    body: bytes
    container: Container | None

    def answer(self, status: int, document: object = None) -> None:
        self.http.reply(status, b"" if document is None else json.dumps(document).encode())


def become_ready(daemon: Container) -> None:
    arguments = daemon.config["Cmd"]
    if "--uds_path" in arguments:
        Path(arguments[arguments.index("--uds_path") + 1], "rx_rule_manager").write_text(daemon.name)
    daemon.log += ["CuIpcMemFdHandle Unix socket servers started", READY, "Buffer manager initialization completed."]


class _UnixServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64


class Engine(BackgroundServer):
    def __init__(self, socket: Path) -> None:
        self.api_range = (24, 45)
        self.images: dict[str, str] = {}
        self.pull_error = ""
        self.containers: dict[str, Container] = {}
        self.calls: list[Call] = []
        self.most_daemons = 0
        self.on_daemon_start: Callable[[Container], object] = become_ready
        self.on_installer_start: Callable[[Container], object] = lambda installer: installer.exit(0)
        self.before_call: Callable[[Call], object] = lambda call: None
        self.faults: dict[str, list[int | None]] = {}  # for an action's next calls: a status, or None for silence
        engine = self

        class Handler(QuietHandler):
            def do_GET(self) -> None:
                engine._serve(self)

            do_POST = do_DELETE = do_GET

        super().__init__(_UnixServer(str(socket), Handler))

    def add(self, name: str, state: str = "running") -> Container:
        self.containers[name] = Container(name, {"Cmd": [], "Labels": None}, state)
        return self.containers[name]

    def running(self) -> list[str]:
        return sorted(name for name, container in self.containers.items() if container.state == "running")

    def targets(self, action: str) -> list[str]:
        return [call.target for call in self.calls if call.action == action]

    def last(self, action: str) -> Call:
        return [call for call in self.calls if call.action == action][-1]

    def _parse(self, http: QuietHandler) -> Call:
        url = urlsplit(http.path)
        query = dict(parse_qsl(url.query))
        body = http.rfile.read(int(http.headers["Content-Length"] or 0))
        for route, action in ROUTES.items():
            if found := re.fullmatch(route.replace(" ", r" (?:/v1\.(\d+))?"), f"{http.command} {url.path}"):
                key = found.groups()[-1] if "(" in route else query.get("name", query.get("fromImage", ""))
                container = next((known for known in list(self.containers.values()) if known.id == key), None)
                return Call(action, container.name if container else key, found[1], query, http, body, container)
        return Call("unknown", url.path, "", query, http, body, None)

    def _serve(self, http: QuietHandler) -> None:
        call = self._parse(http)
        self.calls.append(call)
        self.before_call(call)
        if faults := self.faults.get(call.action):
            status = faults.pop(0)
            self.closed.wait() if status is None else call.answer(status, {"message": "the Engine is unwell"})
        elif call.version and not self.api_range[0] <= int(call.version) <= self.api_range[1]:
            call.answer(400, {"message": f"client version 1.{call.version} is not supported"})
        elif call.container:
            getattr(self, f"_{call.action}")(call, call.container)
        elif call.action in ("ping", "image", "pull", "list", "create"):
            getattr(self, f"_{call.action}")(call)
        else:
            call.answer(404, {"message": "no such thing"})

    def _ping(self, call: Call) -> None:
        call.http.reply(200, b"OK", {"Api-Version": f"1.{self.api_range[1]}"})

    def _image(self, call: Call) -> None:
        call.answer(200, {"Id": self.images[call.target]}) if call.target in self.images else call.answer(404, {})

    def _pull(self, call: Call) -> None:
        call.http.begin_stream()
        call.http.send_chunk(b'{"status": "Pulling fs layer"}\r\n')
        if self.pull_error:
            line = json.dumps({"errorDetail": {"message": self.pull_error}}).encode()
            call.http.send_chunk(line[:9])
            call.http.send_chunk(line[9:])
        else:
            self.images.setdefault(f"{call.target}:{call.query['tag']}", f"sha256:{uuid.uuid4().hex}")
        call.http.send_chunk(b"")

    def _list(self, call: Call) -> None:
        call.answer(200, [{"Id": known.id, "Names": [f"/{known.name}"], "State": known.state,
                           "Labels": known.config["Labels"]} for known in list(self.containers.values())])

    def _create(self, call: Call) -> None:
        container = Container(call.target, json.loads(call.body))
        if container.config["Image"] not in self.images:
            call.answer(404, {"message": "No such image"})
        elif self.containers.setdefault(container.name, container) is not container:
            call.answer(409, {"message": f'Conflict. The container name "/{container.name}" is already in use'})
        else:
            call.answer(201, {"Id": container.id})

    def _inspect(self, call: Call, container: Container) -> None:
        call.answer(200, {"State": {"Running": container.state == "running", "ExitCode": container.exit_code}})

    def _start(self, call: Call, container: Container) -> None:
        container.state = "running"
        self.most_daemons = max(self.most_daemons, sum(self.containers[name].is_daemon for name in self.running()))
        behave = self.on_daemon_start if container.is_daemon else self.on_installer_start
        threading.Thread(target=behave, args=(container,), daemon=True).start()
        call.answer(204)

    def _wait(self, call: Call, container: Container) -> None:
        while container.state == "running" and not self.closed.is_set():
            time.sleep(0.001)
        call.answer(200, {"StatusCode": container.exit_code})

    def _logs(self, call: Call, container: Container) -> None:
        call.http.begin_stream()
        sent = max(0, len(container.log) - int(call.query["tail"])) if "tail" in call.query else 0
        following = True
        while following:
            following = "follow" in call.query and container.state == "running" and not self.closed.is_set()
            for line in container.log[sent:]:
                data = line.encode() + b"\n"
                for part in (data[:7], data[7:]):
                    call.http.send_chunk(struct.pack(">BxxxI", 2, len(part)) + part)
                sent += 1
            time.sleep(0.001)
        call.http.send_chunk(b"")

    def _stop(self, call: Call, container: Container) -> None:
        was_running = container.state == "running"
        if was_running:
            container.exit(0)
        call.answer(204 if was_running else 304)

    def _remove(self, call: Call, container: Container) -> None:
        container.exit(137)
        self.containers.pop(container.name, None)
        call.answer(204)
