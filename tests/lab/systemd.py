"""A real systemd inside a lab, with only the units that a test gives it."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .cluster import Lab
from .errors import wait_until

# What every service and timer depends on by default.
TARGETS = ("sysinit", "basic", "shutdown", "timers", "paths")

# Debian's own units for the journal need more of a machine than the lab gives.
JOURNAL = {"systemd-journald.service": """[Service]
Type=notify
ExecStart=/lib/systemd/systemd-journald
ExecStartPost=ln -s /run/systemd/journal/dev-log /dev/log
"""}


class Systemd:
    def __init__(self, lab: Lab, pid: str) -> None:
        self._lab = lab
        self._pid = pid

    def run(self, *argv: str) -> "subprocess.CompletedProcess[str]":
        return self._lab.run(["nsenter", f"--target={self._pid}", "--mount", "--pid", "--cgroup", "--root", *argv])

    def show(self, unit: str, name: str) -> str:
        return self.run("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()


@contextmanager
def systemd_with(lab: Lab, units: Mapping[str, str]) -> Iterator[Systemd]:
    folder = lab.scratch / "units"
    empty = {f"{name}.target": "[Unit]\nDefaultDependencies=no\n" for name in TARGETS}
    for name, text in (empty | {"console": ""} | dict(units)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    # It gets a control group of its own, as its root.
    group = f"/sys/fs/cgroup/{lab.folder.name}"
    in_groups = ["unshare", "--mount", "sh", "-ec", 'mount -t cgroup2 cgroup /sys/fs/cgroup; eval "$0"']
    boot = Path(__file__).with_name("systemd-boot.sh")
    script = f"""mkdir {group}; echo $$ >{group}/cgroup.procs; umount /sys/fs/cgroup
                 exec unshare --cgroup --uts --ipc --pid --fork --kill-child --mount-proc sh {boot} {folder}"""
    holder = lab.start([*in_groups, script], stderr=subprocess.STDOUT)
    try:
        def answers() -> bool:
            assert holder.poll() is None, holder.communicate()[0] + (folder / "console").read_text()
            return bool(pid()) and Systemd(lab, pid()).show("timers.target", "ActiveState") == "active"

        def pid() -> str:
            return lab.run(["pgrep", "-x", "systemd"]).stdout.strip()

        wait_until(answers, 60, (folder / "console").read_text)
        yield Systemd(lab, pid())
    finally:
        holder.kill()
        holder.wait()
        wait_until(lambda: lab.run([*in_groups, f"find {group} -depth -type d -delete"]).returncode == 0, 30,
                   lambda: f"{group} is still in use")
