"""All eight tests beside Debian's perftest, on an unshaped Soft-RoCE link. A round runs each program once per test."""

from collections import defaultdict

from .harness import Bench, Pairs
from .peers import figure, measured, perftest, probe

ROUNDS = 40
TESTS = [f"{verb}_{kind}" for verb in ("write", "read", "send", "atomic") for kind in ("bw", "lat")]
# About as long as the probe's own windows; perftest's 5,000 writes would take ten seconds here.
ITERATIONS = {"write_bw": 400, "read_bw": 400, "send_bw": 400, "atomic_bw": 3000}


def run(bench: Bench) -> None:
    lab = bench.lab("guests", 2)
    pairs: dict[str, Pairs] = defaultdict(lambda: Pairs([], []))

    def ours() -> None:
        for result in measured(probe(lab, "--rdma-probe", "--rdma-test=all", "--rdma-dev=rxe1")):
            pairs[result["test"]].ours.append(figure(result))

    def theirs() -> None:
        for test in TESTS:
            pairs[test].peers.append(perftest(lab, test, f"-n {ITERATIONS.get(test, 300)}"))

    for index in range(ROUNDS):
        for turn in (theirs, ours) if index % 2 else (ours, theirs):
            turn()
    for test in TESTS:
        if test.endswith("_bw"):
            bench.record(f"{test} / ib_{test}", pairs[test].ratios(), at_least=0.97, note=f"{pairs[test]} Gb/s")
        else:
            bench.record(f"{test} / ib_{test}", pairs[test].ratios(), at_most=1.05, note=f"{pairs[test]} us")
