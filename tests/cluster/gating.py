"""A step with a command behind the gate, running in the background, and the processes that it consists of."""

import re
import shlex
import subprocess
import uuid
from collections.abc import Mapping

from lab import USER, Lab
from probing import Probe, agents_on, eventually, report_path, with_report

# Long enough that no verdict can come before the test has acted.
ENDLESS = ["--rdma-dev=rail1", "--rdma-test=send_bw", "--rdma-duration=100s"]


class GatedStep:
    """`srun --rdma-probe OPTIONS... touch FILE` on these nodes."""

    def __init__(self, lab: Lab, nodes: list[str], *options: str, in_batch_job: bool = False,
                 env: Mapping[str, str] | None = None) -> None:
        self.lab, self.nodes = lab, nodes
        self.name = uuid.uuid4().hex
        self.report_path = report_path(lab)
        self._mark = lab.scratch / f"{self.name}.started"
        place = ["-w", ",".join(nodes), f"--job-name={self.name}"]
        argv = ["srun", "--rdma-probe", *place, f"--rdma-output={self.report_path}", *options, "touch", str(self._mark)]
        if in_batch_job:
            argv = ["sbatch", "--wait", *place, "--wrap", shlex.join(argv)]
        self.srun = lab.start(argv, user=USER, env=env)

    @property
    def command_started(self) -> bool:
        return self._mark.exists()

    def job(self) -> str:
        """Empty unless it is running."""
        return self.lab.run(["squeue", "-h", "-tR,S", f"--name={self.name}", "-o%i"], check=True).stdout.strip()

    def coordinators(self) -> list[int]:
        pattern = f"^[^ ]*rdma-probe coordinate .*{self.report_path.name}"
        return [int(pid) for pid in self.lab.run(["pgrep", "-f", pattern]).stdout.split()]

    def waiting_tasks(self, node: str) -> list[int]:
        found = self.lab.on(node, "pgrep --ns $$ --nslist net -r R,S,D,T -x rdma-probe-gate", check=False).stdout
        return [int(pid) for pid in found.split()]

    def signal(self, name: str, pids: list[int]) -> None:
        """A process may have ended since it was looked up."""
        if pids:
            self.lab.run(["kill", f"-{name}", *map(str, pids)])

    def await_traffic(self) -> "GatedStep":
        node = self.nodes[0]
        listing = f"ss -Hti src {self.lab.address(node, 1)}"

        def carries_data() -> bool:
            counts = re.findall(r"bytes_(?:received|acked):(\d+)", self.lab.on(node, listing).stdout)
            return any(int(count) > 100_000 for count in counts)

        eventually(carries_data, "traffic")
        return self

    def wait(self) -> "subprocess.CompletedProcess[str]":
        """Returns when none of its processes is left."""
        out, err = self.srun.communicate(timeout=120)
        eventually(lambda: not self.coordinators() and not any(
            agents_on(self.lab, node) or self.waiting_tasks(node) for node in self.nodes), "every process ending")
        return subprocess.CompletedProcess(self.srun.args, self.srun.returncode, out, err)

    def finish(self) -> Probe:
        return with_report(self.wait(), self.report_path)
