"""Users, host names and ssh inside the lab. The machine's own files are covered, never changed."""

import os
import shutil
import subprocess
from pathlib import Path

from .network import LOGIN_ADDRESS, LOGIN_ADDRESS6, Nic
from .slurm import USER

UIDS = {"root": 0, USER: 4242}
CONTROL_PORT = 2222
COVERED_FILES = ("passwd", "group", "shadow", "hosts", "resolv.conf")


def home(folder: Path, user: str) -> Path:
    return folder / "home" / user


def hosts_text(nodes: list[str]) -> str:
    lines = ["127.0.0.1 localhost", "::1 localhost", f"{LOGIN_ADDRESS} login", f"{LOGIN_ADDRESS6} login-v6"]
    for nic in (Nic(node, "mgmt") for node in nodes):
        lines += [f"{nic.address()} {nic.node}", f"{nic.address6()} {nic.node}-v6"]
    return "\n".join(lines) + "\n"


def _write_ssh(folder: Path) -> None:
    ssh = folder / "ssh"
    ssh.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ssh / "key"], check=True)
    (ssh / "sshd_config").write_text(
        f"Port 22\nPort {CONTROL_PORT}\nHostKey {ssh}/key\nAuthorizedKeysFile {ssh}/key.pub\nStrictModes no\n"
        "UsePAM no\nPidFile /run/sshd.pid\nMaxSessions 64\nMaxStartups 64\nKexAlgorithms curve25519-sha256\n")
    (ssh / "known_hosts").write_text("* " + (ssh / "key.pub").read_text())
    for user, uid in UIDS.items():
        own = home(folder, user) / ".ssh"
        own.mkdir(parents=True)
        shutil.copy(ssh / "key", own / "id_ed25519")
        (own / "config").write_text(f"UserKnownHostsFile {ssh}/known_hosts\nUpdateHostKeys no\nBatchMode yes\n")
        for path in (own.parent, own, *own.iterdir()):
            os.chown(path, uid, uid)


def write_accounts(folder: Path, nodes: list[str]) -> str:
    """Gives the script that puts them in place."""
    def with_ours(name: str, ours: list[str]) -> str:
        others = [line for line in Path("/etc", name).read_text().splitlines() if line.split(":")[0] not in UIDS]
        return "\n".join(ours + others) + "\n"

    users = [f"{user}:*:{uid}:{uid}::{home(folder, user)}:/bin/sh" for user, uid in UIDS.items()]
    etc = folder / "etc"
    etc.mkdir()
    texts = {"passwd": with_ours("passwd", users), "hosts": hosts_text(nodes),
             "shadow": "".join(f"{user}:*:::::::\n" for user in UIDS),
             "group": with_ours("group", [f"{user}:x:{uid}:" for user, uid in UIDS.items()])}
    for name in COVERED_FILES:
        (etc / name).write_text(texts.get(name, ""))
    _write_ssh(folder)
    return "".join(f"mount --bind {etc / name} /etc/{name}\n" for name in COVERED_FILES if Path("/etc", name).exists())
