"""TCP beside iperf3, with four streams each, on an unshaped link between namespace nodes."""

import json

from lab import Lab
from lab.errors import wait_until
from lab.sandbox import finish

from .harness import Bench
from .peers import figure, measured, probe


def _iperf3_gbps(lab: Lab) -> float:
    server = lab.start_on("n1", "iperf3 --server --one-off")
    wait_until(lambda: ":5201" in lab.on("n1", "ss -Hltn").stdout, 10, lambda: "iperf3 does not listen")
    output = lab.on("n2", f"iperf3 --client {lab.address('n1', 1)} --parallel 4 --time 1 --json").stdout
    finish(server, 10)
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 1e9


def run(bench: Bench) -> None:
    lab = bench.lab("namespaces", 2)
    options = ["--rdma-probe", "--rdma-test=send_bw", "--rdma-dev=rail1"]
    bench.ratio("TCP / iperf3", lambda: figure(measured(probe(lab, *options))[0]), lambda: _iperf3_gbps(lab), "Gb/s",
                at_least=0.95)
