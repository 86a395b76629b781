"""The private PID, mount, network and host-name namespaces that hold a whole lab."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import LabError, LabUnavailable, checked

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
Argv = Sequence[str | Path]

_libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def _children_born_beside(pid: int) -> Iterator[None]:
    """Unlike nsenter --pid, leaves no process in between that would swallow signals."""
    def join(descriptor: int) -> None:
        if _libc.setns(descriptor, 0) != 0:
            raise LabError(f"cannot enter the lab: {os.strerror(ctypes.get_errno())}")

    with open("/proc/self/ns/pid") as ours, open(f"/proc/{pid}/ns/pid") as theirs:
        join(theirs.fileno())
        try:
            yield
        finally:
            join(ours.fileno())


def _start_time(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]


def finish(process: "subprocess.Popen[str]", timeout_s: float,
           input: str | None = None) -> "subprocess.CompletedProcess[str]":
    try:
        stdout, stderr = process.communicate(input, timeout_s)
    except subprocess.TimeoutExpired as late:
        process.kill()
        process.wait()
        output = b"".join(part for part in (late.stdout, late.stderr) if part).decode(errors="replace")
        raise LabError(f"{process.args!r} still ran after {timeout_s:g} s. It had printed:\n{output}") from None
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Sandbox:
    def __init__(self, folder: Path, holder: "subprocess.Popen[str] | None" = None) -> None:
        self.folder = folder
        self._holder = holder
        self._started: list[subprocess.Popen[str]] = []
        try:
            pid, born = (folder / "holder").read_text().split()
            self._pid = int(pid)
            if _start_time(self._pid) != born:
                raise ProcessLookupError
        except OSError:
            raise LabError(f"no lab is running in {folder}") from None

    @classmethod
    def create(cls) -> "Sandbox":
        folder = Path(tempfile.mkdtemp(prefix="rdma-probe-lab.", dir="/var/tmp"))
        folder.chmod(0o755)
        holder = subprocess.Popen(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--uts", "--ipc",
             sys.executable, "-IS", Path(__file__).with_name("holder.py"), folder],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd="/",
            start_new_session=True)
        assert holder.stdout
        if (greeting := holder.stdout.readline()) != "ready\n":
            holder.communicate()
            folder.rmdir()
            raise LabUnavailable(f"cannot create namespaces: {greeting.strip()}")
        pid = int(subprocess.check_output(["pgrep", "-P", str(holder.pid)]))
        (folder / "holder").write_text(f"{pid} {_start_time(pid)}")
        return cls(folder, holder)

    def start(self, argv: Argv, uid: int = 0, env: Mapping[str, str] | None = None, cwd: Path | str = "/",
              **options: Any) -> "subprocess.Popen[str]":
        enter = ["nsenter", f"--target={self._pid}", "--mount", "--net", "--uts", "--ipc", "--root", "--wd",
                 f"--setuid={uid}", f"--setgid={uid}", "env", f"--chdir={cwd}"]
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        with _children_born_beside(self._pid):
            process = subprocess.Popen([*enter, *settings, *argv], text=True, errors="replace", start_new_session=True,
                                       env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}, **options)
        process.args = [str(word) for word in argv]
        self._started = [other for other in self._started if other.returncode is None] + [process]
        return process

    def shell(self, script: str, inside: Argv = (), timeout_s: float = 60) -> str:
        """Runs a script that must succeed, as root, under the command `inside`."""
        process = self.start([*inside, "sh", "-e"], stdin=subprocess.PIPE)
        return checked(finish(process, timeout_s, script)).stdout

    def end_started(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()
        self._started = []

    def detach(self) -> None:
        """Lets the lab outlive this process."""
        assert self._holder and self._holder.stdin
        print("stay", file=self._holder.stdin, flush=True)

    def close(self) -> None:
        self.end_started()  # A PID namespace does not go away until its processes have been waited for.
        with suppress(ProcessLookupError), open(os.pidfd_open(self._pid)) as holder:
            signal.pidfd_send_signal(holder.fileno(), signal.SIGTERM)
            select.select([holder], [], [], 30)
        if self._holder:
            self._holder.communicate(timeout=30)
