"""The plugin reads rdma-probe.toml inside srun and slurmstepd, which an absurd file must not bring down."""

from lab import USER


def test_a_key_of_20000_parts_stops_only_the_probe(namespaces):
    namespaces.set_config("a." * 20000 + "a = 1\n")
    assert namespaces.run(["srun", "-w", "n1", "hostname"], user=USER, check=True).stdout == "n1\n"
    probe = namespaces.run(["srun", "--rdma-probe", "-w", "n1,n2"], user=USER)
    assert probe.returncode == 2 and "limit of 32 dotted parts" in probe.stderr
