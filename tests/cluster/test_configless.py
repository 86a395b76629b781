"""A login node that has no slurm.conf, and fetches it from the controller for each command."""

import pytest


@pytest.fixture
def configless(namespaces):
    """Runs a command that sees an empty /etc/slurm."""
    namespaces.configure("SlurmctldParameters=enable_configless\nSrunPortRange=20100-20199")
    hide = 'mount -t tmpfs -o mode=755 none /etc/slurm && exec "$@"'
    return lambda *argv: namespaces.run(["unshare", "--mount", "sh", "-c", hide, "sh", *argv],
                                        env={"SLURM_CONF_SERVER": "login"})


def test_the_coordinator_keeps_to_srun_port_range(namespaces, configless):
    namespaces.set_firewall("iifname != lo tcp dport != { 6817, 20100-20199 } ct state new drop")
    for argv in (["srun", "--rdma-probe", "--rdma-test=send_lat"], ["rdma-probe", "run", "--test=send_lat"]):
        result = configless(*argv, "-w", "n1,n2")
        assert result.returncode == 0, result.stdout + result.stderr


def test_doctor_asks_the_controller(configless):
    result = configless("rdma-probe", "doctor")
    assert result.returncode == 0, result.stdout
    assert "configless" in result.stdout and "loads it" in result.stdout and "warning" not in result.stdout
