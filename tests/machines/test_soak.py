"""A soak on modelled cards, with one core a node."""

import pytest


@pytest.mark.parametrize("pattern", ["permutation", "incast", "all-to-all"])
def test_a_healthy_machine_is_loaded_on_every_nic(models, pattern):
    cluster = models("dgx_h100", 3)
    probe = cluster.probe("soak", "--duration=4s", "--dev=mlx5_0,mlx5_3", f"--pattern={pattern}", cores=1)
    assert (probe.status, probe.report["findings"]) == (0, []), probe.text
    nics = probe.report["soak"]["nics"]
    assert len(nics) == 6 and all(nic["send_gbps"] > 0 for nic in nics), probe.text
