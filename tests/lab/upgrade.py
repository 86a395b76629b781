"""Upgrades the installed .deb packages under a working cluster, and removes them, with the manual's commands.

It changes the system that it runs on, so tests/install-check runs it in a throw-away root.
"""

import re
import subprocess
import sys
from pathlib import Path

from . import USER, Lab
from .build import CHECKOUT
from .installation import activate

PREFIX, STATE = Path("/usr"), Path("/var/lib/rdma-probe")
PROGRAM, FRAGMENT = PREFIX / "bin/rdma-probe", PREFIX / "share/rdma-probe/10-rdma-probe.conf"
CONFIG, LINK = Path("/etc/slurm/rdma-probe.toml"), Path("/etc/slurm/plugstack.conf.d") / FRAGMENT.name


def follow_the_manual(section: str, lab: Lab) -> None:
    text = (CHECKOUT / "docs/install.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    for sudo, command in re.findall(r"(?m)^    (sudo )?(.*)", text):
        if sudo:
            subprocess.run(command.replace("apt-get", "apt-get -qq --yes"), shell=True, check=True, timeout=600)
        else:
            print(lab.run(command, check=True).stdout)


def site_files() -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in [CONFIG, *STATE.rglob("*.json")]}


def patrol(lab: Lab, report: str, status: int) -> None:
    done = lab.run(["rdma-probe", "patrol", "--drain", f"--output={STATE}/reports/{report}.json"], timeout_s=300)
    assert done.returncode == status, done.stdout + done.stderr


def use_the_old_release(lab: Lab) -> str:
    """Leaves n2 drained, and gives the id of a job that runs on n5."""
    activate(lab, PREFIX)
    example = (PREFIX / "share/rdma-probe/rdma-probe.toml").read_text()
    CONFIG.write_text(example.replace("[probe]\n", '[probe]\ndev = "^mgmt"\n').replace("#dip_", "dip_"))
    lab.set_config(CONFIG.read_text())
    LINK.symlink_to(FRAGMENT)
    (STATE / "reports").mkdir(parents=True)
    lab.cut("n2", 2)
    patrol(lab, "old", status=1)
    lab.mend("n2", 2)
    assert lab.node_states()["n2"].startswith("drain") and STATE / "patrol.json" in site_files()
    job = lab.run("salloc --no-shell -w n5 2>&1 | sed -n 's/.*Granted job allocation //p'", USER).stdout.strip()
    lab.run(["srun", "--jobid", job, "test", "-d", f"/run/rdma-probe/job-{job}"], USER, check=True)
    return job


def main() -> None:
    with Lab.up("namespaces", 5) as lab:
        job = use_the_old_release(lab)
        before, old_program = site_files(), PROGRAM.read_bytes()
        follow_the_manual("Upgrade", lab)
        assert PROGRAM.read_bytes() != old_program, "the old program is still installed"
        assert site_files() == before and LINK.is_file()

        lab.run(["srun", "--jobid", job, "sh", "-c", 'test -f "$RDMA_PROBE_TOPOLOGY"'], USER, check=True)
        lab.end_jobs()
        lab.on("n5", f"test ! -e /run/rdma-probe/job-{job}")
        patrol(lab, "new", status=0)
        lab.assert_no_node_drained()
        assert "n2" in (STATE / "patrol.json").read_text(), "the patrol has forgotten the week's drains"
        print(lab.run(["rdma-probe", "report", STATE / "reports/old.json"], check=True).stdout)
        print(lab.run(["srun", "--rdma-probe", "-w", "n1,n2"], USER, check=True).stdout)

        lab.configure()
        before = site_files()
        follow_the_manual("Remove", lab)
        assert site_files() == before
        assert [*PREFIX.rglob("*rdma?probe*"), *PREFIX.rglob("slurm-nodeconf*")] == []
        lab.run(["srun", "-N5", "true"], USER, check=True)


if __name__ == "__main__":
    if not Path("/project.git").is_dir():
        sys.exit("run `tests/install-check upgrade` instead")
    main()
