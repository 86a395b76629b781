"""TCP beside iperf3, with four streams each, on an unshaped link between namespace nodes.

Those nodes share this machine's cores, and each agent would take the first. So both programs get one core for each end.
"""

import json

from lab import Lab
from lab.errors import wait_until
from lab.sandbox import finish

from .harness import Bench
from .peers import figure, measured


def _iperf3_gbps(lab: Lab) -> float:
    server = lab.start_on("n1", "taskset -c 0 iperf3 --server --one-off")
    wait_until(lambda: ":5201" in lab.on("n1", "ss -Hltn").stdout, 10, lambda: "iperf3 does not listen")
    output = lab.on("n2", f"taskset -c 1 iperf3 -c {lab.address('n1', 1)} --parallel 4 --time 1 --json").stdout
    finish(server, 10)
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 1e9


def _our_gbps(lab: Lab) -> float:
    lab.run("rdma-probe run -w n1,n2 --launcher ssh --agent-path $PWD/agent --test send_bw -d rail1 --output tcp.json",
            check=True)
    return figure(measured(json.loads((lab.scratch / "tcp.json").read_text()))[0])


def run(bench: Bench) -> None:
    lab = bench.lab("namespaces", 2)
    agent = lab.scratch / "agent"
    agent.write_text('#!/bin/sh\n[ "$(uname -n)" = n1 ]\n' + f'exec taskset -c $? {lab.prefix}/bin/rdma-probe "$@"\n')
    agent.chmod(0o755)
    bench.ratio("TCP / iperf3", lambda: _our_gbps(lab), lambda: _iperf3_gbps(lab), "Gb/s", at_least=0.95)
