"""Which jobs get a daemon."""

import pytest

pytest_plugins = ["standins.tcpx.fixtures"]


@pytest.mark.parametrize("machine_type, daemons", [("a3-highgpu-8g", 1), ("a3-edgegpu-8g", 1), ("a3-highgpu-4g", 0),
                                                   ("a3-highgpu-8g-next", 0), ("a3-ultragpu-8g", 0)])
def test_only_the_listed_machine_types(a3, machine_type, daemons):
    a3.metadata.body = f"projects/1/machineTypes/{machine_type}"
    a3.prolog(12)
    assert len(a3.engine.running()) == daemons


@pytest.mark.parametrize("variables, daemons", [
    ({"SLURM_JOB_NUM_NODES": "1"}, 0), ({"SLURM_JOB_NUM_NODES": ""}, 0), ({"SLURM_JOB_NUM_NODES": "many"}, 0),
    ({"SLURM_JOB_NUM_NODES": "", "SLURM_NODELIST": "n[1-2]"}, 1),
    ({"SLURM_JOB_NUM_NODES": "1", "SLURM_HET_JOB_ID": "12"}, 1), ({"SLURM_SCRIPT_CONTEXT": ""}, 1)])
def test_only_jobs_on_several_nodes(a3, variables, daemons):
    a3.prolog(12, **variables)
    assert len(a3.engine.running()) == a3.metadata.request_count == daemons


@pytest.mark.parametrize("setting, daemons", [({"mode": "off"}, 0), ({"machine_type": "A3-HighGPU-8g"}, 1),
                                              ({"metadata_host": ""}, 0)])
def test_the_server_is_not_asked_without_need(a3, setting, daemons):
    a3.configure(**setting)
    a3.prolog(12)
    assert (len(a3.engine.running()), a3.metadata.request_count) == (daemons, 0)


def test_the_answer_holds_for_the_boot_and_the_epilog_never_asks(a3):
    a3.prolog(1)
    a3.prolog(2)
    assert a3.metadata.request_count == 1
    a3.sysroot.reboot()
    a3.prolog(3)
    (a3.state / "machine-type.json").unlink()
    a3.epilog(3)
    assert a3.metadata.request_count == 2 and not a3.leftovers()


def test_faults_are_retried_and_proxies_ignored(a3):
    a3.configure(metadata_timeout_s=2)
    a3.metadata.faults = [503, None, 429]
    proxy = f"http://{a3.metadata.host}"  # which would answer 404 to a request meant for a proxy
    a3.prolog(12, http_proxy=proxy, ALL_PROXY=proxy)
    assert a3.engine.running() and a3.metadata.request_count == 4


@pytest.mark.parametrize("fault", [503, 403, None, "<html>Sign in</html>"])
def test_unknown_fails_on_a3_hardware_and_is_logged_elsewhere(a3, plain_node, fault):
    for node, status in ((a3, 1), (plain_node, 0)):
        node.configure(metadata_host=node.metadata.host, metadata_timeout_s=0.25)
        if isinstance(fault, str):
            node.metadata.body = fault
        else:
            node.metadata.faults = [fault] * 20
        assert "the machine type is unknown" in node.prolog(12, status=status)
        assert not node.engine.calls and not (node.state / "machine-type.json").exists()
