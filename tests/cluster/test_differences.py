"""The odd node out, on a real Slurm and a real kernel."""

import contextlib

import pytest

from probing import BRIEF, changed, probe

SLURMD = "$(pgrep --oldest --exact --ns $$ --nslist net slurmd)"


@contextlib.contextmanager
def halved_memlock(lab, node):
    """Only the soft limit, which is the job's, although the agent raises its own."""
    usual = lab.on(node, f"prlimit --pid {SLURMD} --memlock --output SOFT --noheadings").stdout.strip()
    lower = 64 << 20 if usual == "unlimited" else int(usual) // 2
    with changed(lab, node, f"prlimit --pid {SLURMD} --memlock={lower}:", f"prlimit --pid {SLURMD} --memlock={usual}:"):
        yield


def odd_ones(run):
    return {(each["code"], each.get("setting"), each["node"]) for each in run.report["warnings"]
            if each["code"] in ("differs", "odd-mtu")}


def test_a_node_with_another_mtu_or_memory_limit_is_named(namespaces):
    options = ["-N3", "--rdma-dev=rail1", "--rdma-test=send_lat", *BRIEF]
    assert odd_ones(probe(namespaces, *options)) == set()
    with halved_memlock(namespaces, "n2"), changed(namespaces, "n3", "ip link set rail1 mtu 4000",
                                                   "ip link set rail1 mtu 9000"):
        assert odd_ones(probe(namespaces, *options)) == {("differs", "memlock", "n2"), ("odd-mtu", None, "n3")}


@pytest.mark.slow
def test_under_soft_roce_an_interfaces_mtu_is_named_although_the_rdma_mtu_is_the_same(guests):
    usual = guests.on("n2", "cat /sys/class/net/rail1/mtu").stdout.strip()
    with halved_memlock(guests, "n2"), changed(guests, "n2", f"ip link set rail1 mtu {int(usual) - 4}",
                                               f"ip link set rail1 mtu {usual}"):
        run = probe(guests, "-N2", "--rdma-dev=rxe1", "--rdma-test=read_lat", *BRIEF)
    assert odd_ones(run) == {("differs", "memlock", "n2"), ("differs", "mtu", "n2")}
