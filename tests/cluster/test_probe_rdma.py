"""Real verbs, on Soft-RoCE guests whose steps are confined by cgroups."""

import pytest

from lab import USER
from probing import BRIEF, changed, port, probe, report_path, run_without_plugin, stand_in, with_report

NODES = ["-w", "n1,n2"]
ONE_RAIL = [*NODES, "--rdma-dev=rxe1", *BRIEF]
RAILS = {("n1/rxe1", "n2/rxe1"), ("n1/rxe2", "n2/rxe2")}
TESTS = [f"{verb}_{kind}" for verb in ("write", "read", "send", "atomic") for kind in ("bw", "lat")]


def figure(result):
    return result["latency_us"]["median"] if result["test"].endswith("_lat") else result["bandwidth_gbps"]


def with_fault(lab, build_dir, fault):
    return f"--export=ALL,LD_PRELOAD={stand_in(lab, build_dir, 'verbs_faults')},VERBS_FAULT={fault}"


def test_a_default_run_on_one_core(guests):
    guests.shape_all(40)
    run = probe(guests, "-w", "n2,n1").expect(0)
    assert run.links("write_bw") == run.links("read_lat") == {(client, server) for server, client in RAILS}
    for result in run.results("write_bw"):
        assert 0 < result["bandwidth_gbps"] * 1000 < 1.1 * guests.goodput_mbit(40, "rc")
        assert result["mtu_bytes"] == 4096 and result["counters"]["client"]["sent_pkts"] > 0
        assert result["client"]["buffer_numa_node"] == {"rxe1": 0, "rxe2": 1}[result["client"]["device"]]
    assert len({result["client"]["cpu"] for result in run.results()}) == 1
    assert "no free core on the NIC's NUMA node" in run.text
    assert all(word in run.process.stdout for word in ("GID", "NUMA", "Mb/s", "p99", "rxe2"))


def test_ranks_bound_to_cores_lend_them_to_the_agent(guests):
    run = probe(guests, *NODES, "--ntasks-per-node=2", "--cpu-bind=cores", *BRIEF,
                "grep", "Cpus_allowed_list", "/proc/self/status").expect(0)
    assert sorted(line.split()[1] for line in run.process.stdout.splitlines()) == ["0", "0", "1", "1"]
    assert {(result["client"]["device"], result["client"]["cpu"]) for result in run.results()} == {
        ("rxe1", 0), ("rxe2", 1)}


def test_exclusive_measures_each_nic_from_its_own_core(guests):
    run = probe(guests, *NODES, "--exclusive", *BRIEF).expect(0)
    assert {(result["client"]["device"], result["client"]["cpu"]) for result in run.results()} == {
        ("rxe1", 0), ("rxe2", 1)}
    assert "--exclusive" not in run.text


@pytest.mark.parametrize("fabric", ["flat", "routed"])
def test_rails_are_found_on_other_fabrics(guests, fabric):
    guests.set_fabric(fabric)
    assert probe(guests, *NODES, *BRIEF).expect(0).links("write_bw") == RAILS


def test_one_node_with_one_core_runs_both_ends(guests):
    run = probe(guests, "-w", "n1", "--rdma-netdev=rail2", "--rdma-test=write_bw,send_lat", *BRIEF).expect(0)
    assert run.links() == {("n1/rxe2", "n1/rxe2")} and "shared one core" in run.text


@pytest.mark.parametrize("options", [
    "",
    "--rdma-cm -q 2 -b --atomic compare-swap",
    "--completion event --semantic delivery --post-api list -q 3",
    "--semantic transmit -s 1,100 -I 100 --tclass 96 -S 1 --pkey-index 0 --warmup 5ms",
])
def test_all_eight_tests_with_verified_data(guests, options):
    run = probe(guests, *ONE_RAIL, "--rdma-test=all", f"--rdma-args=--verify {options}").expect(0)
    assert {result["test"] for result in run.results()} == set(TESTS) and not run.results(status="failed")
    assert all(figure(result) > 0 and result["verified_bytes"] > 0 for result in run.results())


def test_answers_to_small_messages_in_both_directions_are_not_other_traffic(guests):
    run = probe(guests, *NODES, "--rdma-dev=rxe1", "--rdma-test=write_bw,read_bw,send_bw,atomic_bw", "--rdma-size=8",
                "--rdma-duration=500ms", "--rdma-args=-b").expect(0)
    assert len(run.results()) == 4 and "busy port" not in run.text, run.text


def test_a_perftest_command_line_carries_over(guests):
    line = "-d rxe2 -i 1 -x 1 -F --report_gbits -s 4096 -n 70 -q 2 -t 16 -l 4 -Q 8 -m 1024 -c RC -p 18515 " \
           "--perform_warm_up"
    run = probe(guests, *NODES, "--rdma-test=ib_send_bw,ib_write_lat", f"--rdma-args={line}").expect(0)
    assert {(result["test"], result["messages"]) for result in run.results()} == {("send_bw", 140), ("write_lat", 70)}
    assert {(result["mtu_bytes"], result["size_bytes"], port(result["client"])) for result in run.results()} == {
        (1024, 4096, "n2/rxe2")}
    assert "-p was ignored" in run.text


def test_a_sweep_keeps_every_size_in_its_units(guests):
    run = probe(guests, *NODES, "--rdma-dev=rxe1", "--rdma-test=write_bw", "--rdma-size=2,16K..128K",
                "--rdma-duration=5ms").expect(0)
    assert [result["size_bytes"] for result in run.results()] == [2, 16384, 32768, 65536, 131072]
    for result in run.results():
        bits_per_s = result["message_rate_mpps"] * 1e6 * result["size_bytes"] * 8
        assert result["bandwidth_gbps"] == pytest.approx(bits_per_s / 1e9, rel=0.01)


def test_huge_pages_are_used_or_missed(guests):
    assert "nr_hugepages" in probe(guests, *ONE_RAIL, "--rdma-args=--hugepages").expect(3).text
    with changed(guests, "n1", "sysctl vm.nr_hugepages=4", "sysctl vm.nr_hugepages=0"):
        assert probe(guests, "-w", "n1", "--rdma-dev=rxe1", *BRIEF, "--rdma-args=--hugepages").expect(0).results()


@pytest.mark.parametrize("test", ["write_bw",
                                  *(pytest.param(each, marks=pytest.mark.slow) for each in ("read_bw", "send_bw"))])
def test_corrupted_data_is_caught_at_its_offset(guests, build_dir, test):
    # The stand-in's thread must get the core between an arrival and its check. The run ends as soon as it has.
    run = probe(guests, *NODES, "--rdma-dev=rxe1", "--rdma-duration=5s", with_fault(guests, build_dir, "corrupt"),
                f"--rdma-test={test}", "--rdma-args=--verify").expect(1)
    assert "offset 1234" in run.results(status="failed")[0]["error"] and not run.results()


def test_a_completion_error_is_explained(guests, build_dir):
    run = probe(guests, *ONE_RAIL, with_fault(guests, build_dir, "bad-rkey"), "--rdma-test=write_bw").expect(1)
    error = run.results(status="failed")[0]["error"]
    for fact in ("could not reach the memory", guests.address("n1", 1), guests.address("n2", 1), "GID", "MTU 4096"):
        assert fact in error


def test_inline_size_and_depths_step_down(guests, build_dir):
    run = probe(guests, *ONE_RAIL, with_fault(guests, build_dir, "small"), "--rdma-test=send_bw,write_lat",
                "--rdma-args=-s 200 -I 220 --verify").expect(0)
    assert len(run.results()) == 2 and "tx-depth was lowered" in run.text and "inline" in run.text


def test_a_dead_link_fails_alone(guests):
    guests.cut("n2", 2)
    run = probe(guests, *NODES, *BRIEF).expect(1)
    assert run.links("write_bw") == {("n1/rxe1", "n2/rxe1")}
    [dead] = [result for result in run.results(status="failed") if result["client"]["device"] == "rxe2"
              and result["server"]["device"] == "rxe2"]
    assert all(fact in dead["error"] for fact in (guests.address("n1", 2), guests.address("n2", 2), "MTU", "cable"))


def test_loss_shows_in_the_counters(guests):
    guests.shape("n2", 1, mbit=40, loss_percent=3, direction="send")
    run = probe(guests, *NODES, "--rdma-dev=rxe1", "--rdma-test=write_bw", "--rdma-duration=500ms")
    assert run.results()[0]["counters"]["client"]["rcvd_seq_err"] > 0 and "rcvd_seq_err" in run.text


def test_a_port_that_is_down_is_named(guests):
    with changed(guests, "n2", "sysctl net.ipv6.conf.rail2.keep_addr_on_down=1; ip link set rail2 down",
                 "ip link set rail2 up"):
        run = probe(guests, *NODES, *BRIEF).expect(1)
    assert [(finding["node"], finding["device"]) for finding in run.report["findings"]] == [("n2", "rxe2")]
    assert "down" in run.text and run.links("write_bw") == {("n1/rxe1", "n2/rxe1")}


def test_the_ends_choose_their_own_gid_and_the_smaller_mtu(guests):
    address = guests.on("n2", "ip -4 -o address show rail1").stdout.split()[3]
    shift = f"ip addr del {address} dev rail1; ip addr add 198.51.100.2/24 dev rail1; " \
            f"ip addr add {address} dev rail1; ip link set rail1 mtu 1500"
    mtu = guests.on("n2", "cat /sys/class/net/rail1/mtu").stdout.strip()
    undo = f"ip addr del 198.51.100.2/24 dev rail1; ip addr del {address} dev rail1; " \
           f"ip addr add {address} dev rail1; ip link set rail1 mtu {mtu}"
    with changed(guests, "n2", shift, undo):
        result = probe(guests, *ONE_RAIL).expect(0).results()[0]
    assert result["server"]["gid_index"] != result["client"]["gid_index"] and result["mtu_bytes"] == 1024


def test_no_usable_gid(guests):
    run = probe(guests, *ONE_RAIL, "--rdma-args=-x 200").expect(3)
    assert all(word in run.text for word in ("n1", "rxe1", "200"))


def test_a_node_without_rdma_is_a_finding_and_no_fall_back(guests):
    add = "rdma link add rxe1 type rxe netdev rail1; rdma link add rxe2 type rxe netdev rail2; " \
          "chmod 666 /dev/infiniband/*"
    with changed(guests, "n2", "rdma link delete rxe1; rdma link delete rxe2", add):
        run = probe(guests, *NODES, *BRIEF).expect(1)
    assert [finding["node"] for finding in run.report["findings"]] == ["n2"]
    assert all(result["transport"] != "tcp" for result in run.report["results"])


@pytest.mark.parametrize("limits, status", [("65536:unlimited", 0), ("65536:65536", 3)])
def test_locked_memory_is_raised_or_named(guests, limits, status):
    slurmd = "prlimit --pid $(cat /run/slurmd.pid) --memlock="
    with changed(guests, "n2", slurmd + limits, slurmd + "unlimited"):
        run = probe(guests, *ONE_RAIL).expect(status)
    assert status == 0 or all(word in run.text for word in ("n2", "64 KiB", "LimitMEMLOCK"))


def test_tcp_on_request(guests):
    run = probe(guests, *NODES, "--rdma-transport=tcp", "--rdma-dev=rail2", *BRIEF).expect(0)
    assert run.links("send_bw") == {("n1/rail2", "n2/rail2")}
    assert run.results()[0]["client"]["buffer_numa_node"] == 1


def test_the_matrix_of_separate_rails_is_healthy(guests):
    run = run_without_plugin(guests, "matrix", *NODES, "--launcher=ssh", "-D", "30ms").expect(0)
    assert run.links("write_bw") == RAILS
    crossed = {(port(result["server"]), port(result["client"])) for result in run.results(status="failed")}
    assert crossed == {("n1/rxe1", "n2/rxe2"), ("n1/rxe2", "n2/rxe1")}


def test_the_matching_avoids_delayed_pairs(guests):
    guests.set_fabric("flat")
    for rail in (1, 2):
        guests.delay_pair(("n1", rail), ("n2", rail), 20)
    # The matching is within each pair of NUMA nodes, so both NICs of a node must seem to share one.
    numa = "$(realpath /sys/class/net/rail2/device/..)/numa_node"
    path = report_path(guests)
    with changed(guests, "n1", f"echo 0 >{numa}", f"echo 1 >{numa}"), \
            changed(guests, "n2", f"echo 0 >{numa}", f"echo 1 >{numa}"):
        done = guests.run(["srun", "--rdma-probe=matrix", *NODES, *BRIEF, f"--rdma-output={path}"], user=USER)
    run = with_report(done, path)
    assert len(run.links("read_lat")) == 4
    assert {(port(result["server"]), port(result["client"])) for result in run.results() if result.get("matched")} == {
        ("n1/rxe1", "n2/rxe2"), ("n1/rxe2", "n2/rxe1")}
    exported = guests.run(["rdma-probe", "export", "mooncake", path, "--file", "topology.json"], user=USER)
    assert exported.returncode == 0 and '"0-0"' in (guests.scratch / "topology.json").read_text()
