"""A node is upgraded while a job runs, so the new programs meet the state that each earlier release left."""

import json
import shutil

import pytest

from lab.build import CHECKOUT
from node_programs import NodePrograms
from standins.tcpx.hardware import Sysroot

pytest_plugins = ["standins.tcpx.fixtures"]


def each_released(name):
    files = sorted((CHECKOUT / "tests/unit/released").glob(f"*/{name}"))
    assert files
    return pytest.mark.parametrize("stored", files, ids=lambda file: file.parent.name)


def count_more_errors(machine, boot_id):
    """The files were stored in that boot, when the counter stood at 5."""
    machine.write("proc/sys/kernel/random", {"boot_id": boot_id})
    machine.write(machine.add_roce_port(0), {"counters/symbol_error": 705})


@each_released("counters.json")
def test_the_epilog_takes_up_a_jobs_counters(plain_node, stored):
    folder = plain_node.state / "job-12"
    plain_node.state.mkdir(0o755)
    folder.mkdir(0o755)
    for name in ("run.json", "counters.json"):
        shutil.copy(stored.with_name(name), folder)
    count_more_errors(plain_node.sysroot, json.loads(stored.read_text())["boot_id"])
    assert "counters of mlx5_0 port 1 rose during the job: symbol_error +700" in plain_node.epilog(12)
    assert not plain_node.leftovers()


@each_released("run.json")
def test_the_prolog_knows_a_job_of_an_earlier_boot(plain_node, stored):
    plain_node.prolog(12)
    shutil.copy(stored, plain_node.state / "job-12")
    assert "job 12 left behind: the node has rebooted since" in plain_node.prolog(13)


@each_released("check.json")
def test_the_check_takes_up_its_counters(build_dir, tmp_path, stored):
    machine, state = Sysroot(tmp_path / "root"), tmp_path / "check.json"
    state.write_text(stored.read_text().replace("/node/root", str(machine.root)))
    count_more_errors(machine, json.loads(stored.read_text())["boot"].split()[-1])
    done = NodePrograms(build_dir, tmp_path).probe("check", "--sysroot", machine.root, "--state", state, status=1)
    assert "mlx5_0:1 symbol_error rose by 700" in done.stdout
