"""`rdma-probe explain` on recorded logs, and on made-up ones in the forms of the programs' sources."""

import gzip
import json
import random
import re

import pytest

from node_programs import NodePrograms
from standins.job_logs import (closed, completion, link_news, nccl, nccl_start, nccl_warning, progress, timeout,
                               torchrun_exit, traceback, ucx_retries)

pytest_plugins = ["standins.tcpx.fixtures"]

NOBODY: tuple[str, list[int], str] = ("unknown", [], "")


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def explain(programs, tmp_path):
    """Takes the text of each file, and checks that the evidence is where it is said to be."""
    def run(*texts, options=()):
        files = [tmp_path / f"{index}.out" for index in range(len(texts))]
        for file, text in zip(files, texts):
            file.write_bytes(text.encode())
        done = programs.run("rdma-probe", "explain", "--json", *files, *options, status=None)
        assert done.stdout, done.stderr
        answer = json.loads(done.stdout)
        assert answer["schema"] == "rdma-probe-explain/1"
        assert done.returncode == (3 if answer["cause"] == "unknown" else 1)
        assert answer["evidence"] or answer["cause"] == "unknown"
        for quote in answer["evidence"]:
            line = texts[list(map(str, files)).index(quote["file"])].split("\n")[quote["line"] - 1]
            assert quote["text"] in re.sub(r"\x1b\[[0-9;]*m", "", line)
        return answer
    return run


def verdict(answer):
    return answer["cause"], answer["ranks"], answer["nodes"]


def writers(text):
    """Each line with its rank. One that has none goes with the line before, or with the rank of its summary."""
    lines, rank = text.splitlines(keepends=True), 0
    for index, line in enumerate(lines):
        if found := re.match(r"\[rank(\d+)\]", line):
            rank = int(found[1])
        elif "failed (exitcode" in line:
            rank = int(re.findall(r"rank      : (\d+)", "".join(lines[index:]))[0])
        elif found := re.match(r"n(\d):", line):
            rank = int(found[1]) - 1
        yield rank, line


def cut_lines(text, seed):
    """One line in five is cut at a random place by the next line of another rank."""
    draw, lines, mixed = random.Random(seed), list(writers(text)), []
    while lines:
        rank, line = lines.pop(0)
        other = next((index for index, entry in enumerate(lines[:30]) if entry[0] != rank), None)
        if other is not None and draw.random() < 0.2:
            at = draw.randrange(len(line))
            line = line[:at] + lines.pop(other)[1] + line[at:]
        mixed.append(line)
    return "".join(mixed)


FORMS = {
    "plain": lambda text: [text],
    "labelled": lambda text: ["".join(f"{rank:2}: {line}" for rank, line in writers(text))],
    "a file for each rank": lambda text: ["".join(line for writer, line in writers(text) if writer == rank)
                                          for rank in (3, 1, 0, 2)],
    "coloured": lambda text: [re.sub(r"(\w+) ", "\x1b[1;31m\\1\x1b[0m ", text)],
    "from Windows": lambda text: ["\ufeff" + text.replace("\n", "\r\n")],
    "after progress bars": lambda text: [text.replace("\n[rank", "\n\r 1%|    |\r 2%|#   | 2/99 [00:29<1:22:01][rank")],
}
RECORDED = {"killed": ("rank-exited", [2], "n3"), "stuck": ("rank-stuck", [1], "n2"), "cut": NOBODY,
            "bootstrap": NOBODY, "healthy-info": NOBODY}


@pytest.mark.parametrize("form", FORMS)
def test_the_recorded_failures(explain, sample_data, form):
    for name, expected in RECORDED.items():
        texts = FORMS[form]((sample_data / f"nccl/one-gpu/{name}.out").read_text())
        assert verdict(explain(*texts, options=["--nodes", "n[1-4]"])) == expected, name
        # Nothing in the log says where the stuck rank ran.
        assert verdict(explain(*texts)) == (("rank-stuck", [1], "") if name == "stuck" else expected), name


def test_lines_that_other_ranks_cut_never_accuse_the_wrong_one(explain, sample_data):
    """What a cut destroys is lost, so now and then less is named."""
    for name in ("killed", "stuck", "cut"):
        text, (cause, ranks, nodes) = (sample_data / f"nccl/one-gpu/{name}.out").read_text(), RECORDED[name]
        found = [verdict(explain(cut_lines(text, seed), options=["--nodes", "n[1-4]"])) for seed in range(20)]
        assert all(one[0] in (cause, "unknown") and one[1] in (ranks, []) and one[2] in (nodes, "") for one in found)
        assert found.count(RECORDED[name]) >= 17, found


def test_the_public_logs(explain, sample_data):
    answers = {file.name: explain(file.read_text()) for file in (sample_data / "nccl/public").iterdir()}
    status_12, plugin = answers.pop("error-status-12-old-format.log"), answers.pop("error-plugin-not-found.log")
    assert verdict(status_12) == ("network", [], "") and "node-2 could not reach 10.2.0.5" in status_12["summary"]
    assert verdict(plugin) == ("configuration", [], "") and [quote["line"] for quote in plugin["evidence"]] == [1, 3]
    assert {name: verdict(answer) for name, answer in answers.items()} == dict.fromkeys(answers, NOBODY)
    pair = answers["error-pair-failed.log"]
    assert "cnode2-016" in pair["summary"] and pair["next_command"] == "srun --rdma-probe -w 'cnode2-[005,016]'"


STARTS = "".join(nccl_start(f"n{n}.example.org", f"192.0.2.{n}", n - 1, 4) for n in range(1, 5))
TIMEOUTS = "".join(timeout(rank) + progress(rank, 10, 9) for rank in (0, 1, 3))
GPU_FULL = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
DROPPED = link_news("n2", "the link of mlx5_0:1 (eth2, 10.0.0.2) dropped 2 times")
EXITS = "".join(f"srun: error: n{task + 1}: task {task}: Exited with exit code 1\n" for task in range(4))


def retries(*pairs):
    return "".join(completion(f"n{one}", f"192.0.2.{other}") for one, other in pairs)


CASES = {
    "out of GPU memory": (STARTS + traceback(2, GPU_FULL) + retries((2, 3), (4, 3)) + TIMEOUTS + DROPPED,
                          "rank-exited", [2], "n3"),
    "out of memory, in a log without ranks": (traceback(None, GPU_FULL) + TIMEOUTS, "rank-exited", [], ""),
    "memory that ran out and was freed": ("[rank2]: retrying after CUDA out of memory\n" + TIMEOUTS + timeout(2),
                                          *NOBODY),
    "Slurm's limit on memory": ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks "
                                "have been OOM Killed.\nsrun: error: n3: task 2: Out Of Memory\n" + TIMEOUTS,
                                "rank-exited", [2], "n3"),
    "a victim is heard first": (closed(0) + torchrun_exit("n1", 0, 1) + traceback(9, "KeyError: 'x'")
                                + torchrun_exit("n2", 10, -15, 2), "rank-exited", [9], "n2"),
    "a victim's own exception": (closed(0) + traceback(0, "ValueError: loss is NaN") + torchrun_exit("n1", 0, 1),
                                 *NOBODY),
    "an exception that was only logged": (traceback(None, "OSError: no cache") + TIMEOUTS + timeout(2)
                                          + torchrun_exit("n1", 0, -6), *NOBODY),
    "an old PyTorch raises": (traceback(None, "ValueError: x") + torchrun_exit("n2", 1, 1) + closed(None)
                              + torchrun_exit("n1", 0, 1), "rank-exited", [1], "n2"),
    "an old PyTorch's victim exits first": (traceback(None, "ValueError: x") + closed(None) + torchrun_exit("n1", 0, 1)
                                            + torchrun_exit("n2", 1, 1), "rank-exited", [], ""),
    "two summaries are mixed": ("".join(map("".join, zip(*(torchrun_exit(*entry).splitlines(True) for entry in
                                                           [("n1", 0, -9), ("n2", 1, 1)])))), "rank-exited", [], ""),
    "all tasks fail": (EXITS, *NOBODY),
    "a task crashes": ("srun: error: n2: task 5: Segmentation fault (core dumped)\nsrun: Terminating StepId=7.0\n"
                       "srun: error: n1: tasks 0-3: Killed\n", "rank-exited", [5], "n2"),
    "the time limit": ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-02T03:04:05 DUE TO TIME LIMIT ***\n"
                       "srun: error: n2: task 1: Killed\n", *NOBODY),
    "a node fails": (TIMEOUTS + "srun: error: Node failure on n3\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED AT "
                     "2027-01-02T03:04:05 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***\n",
                     "rank-exited", [], "n3"),
    "a GPU fails": (STARTS + traceback(1, "RuntimeError: CUDA error: uncorrectable ECC error encountered") + TIMEOUTS,
                    "rank-exited", [1], "n2"),
    "an MPI rank crashes": ("mpirun noticed that process rank 7 with PID 0 on node n2 exited on signal 11 "
                            "(Segmentation fault).\n", "rank-exited", [7], "n2"),
    "an MPI victim aborts": (ucx_retries("n1", "rlid 7") + "mpirun noticed that process rank 0 with PID 0 on node n1 "
                             "exited on signal 6 (Aborted).\n", "network", [], ""),
    "a rank is behind": (STARTS + TIMEOUTS + progress(2, 9, 9) + DROPPED, "rank-stuck", [2], "n3"),
    "a rank is silent": (STARTS + TIMEOUTS, "rank-stuck", [2], "n3"),
    "a rank's lines may be missing": (TIMEOUTS, *NOBODY),
    "one rank is ahead": (timeout(0) + progress(0, 10, 9) + "".join(progress(n, 9, 9) for n in (1, 2, 3)), *NOBODY),
    "another group times out": (timeout(0) + progress(0, 10, 9, group=2) + progress(1, 3, 3), *NOBODY),
    "a link drops": (DROPPED + EXITS, "network", [], "n2"),
    "a link drops elsewhere": (STARTS + retries((1, 3), (4, 3)) + DROPPED, "network", [], "n3"),
    "NCCL sees a port fail": (nccl_warning("n4", "NET/IB : Got async event : port error") + retries((1, 4)),
                              "network", [], "n4"),
    "errors share a node": (STARTS + retries((2, 3), (3, 4), (4, 3)), "network", [], "n3"),
    "errors share an address": (retries((3, 2), (2, 3), (4, 3)), "network", [], "n3"),
    "errors share an unknown address": (retries((2, 3), (4, 3)), "network", [], ""),
    "a victim's death spreads": (STARTS + retries((2, 3), (1, 2)), "network", [], ""),
    "later errors follow from the first": (STARTS + retries((2, 3), (4, 3), (1, 2)), "network", [], "n3"),
    "two ends accuse each other": (STARTS + retries((1, 2), (2, 1)), "network", [], ""),
    "one of two ends counted errors": (STARTS + retries((1, 2)) + link_news("n2", "errors rose on mlx5_0:1 (LID 4): "
                                                                            "symbol_error +90"), "network", [], "n2"),
    "errors alone decide nothing": (link_news("n2", "errors rose on eth0: rx_errors +1") + EXITS, *NOBODY),
    "flushes blame nobody": (STARTS + completion("n1", "192.0.2.3", 5) + completion("n2", "192.0.2.3", 5), *NOBODY),
    "two NICs may be one node's": (ucx_retries("n1", "rlid 7") + ucx_retries("n1", "rlid 8").replace("311", "312"),
                                   "network", [], ""),
    "UCX names a GID": (ucx_retries("n1", "dgid ::ffff:10.0.0.3 tc 0") + ucx_retries("n2", "dgid ::ffff:10.0.0.3 tc 0")
                        + link_news("n3", "peers did not answer mlx5_0:1 (10.0.0.3): local_ack_timeout_err +7"),
                        "network", [], "n3"),
    "UCX fails with two peers": (ucx_retries("n1", "rlid 2") + ucx_retries("n1", "rlid 3") + "".join(
        link_news(f"n{n}", f"errors rose on mlx5_0:1 (LID {n}): symbol_error +1") for n in (2, 3)),
        "network", [], "n1"),
    "only counters tell": (link_news("n3", "peers did not answer rxe1:1 (10.0.0.3): retry_exceeded_err +1") + EXITS,
                           "network", [], ""),
    "nobody reaches the first rank": (STARTS + "".join(nccl_warning(f"n{n}", "socketStartConnect: Connect to 192.0.2.1"
                                      "<4> failed : No route to host") for n in (2, 3)), "network", [], ""),
    "a connection is retried": (nccl("n1", "socketPollConnect: connect returned No route to host, retrying (1/34) "
                                     "after sleep for 100 msec"), *NOBODY),
    "a process vanishes": ("".join(nccl_warning(host, "socketProgress: Connection closed by remote peer n3<4>")
                                   for host in ("n2", "n4")), "rank-exited", [], "n3"),
    "ACS is on": (completion("n1", "192.0.2.3", 4) + retries((2, 1), (3, 1)), "configuration", [], ""),
}


@pytest.mark.parametrize("case", CASES)
def test_the_first_cause_is_told_from_its_victims(explain, case):
    assert verdict(explain(CASES[case][0])) == CASES[case][1:]


@pytest.mark.parametrize("release", ["2.18", "2.22", "2.29"])
def test_gids_name_the_nic(explain, release):
    answer = explain("".join(completion(f"n{a}", f"172.16.0.{b}", 12, release, (f"10.0.0.{a}", f"10.0.0.{b}"))
                             for a, b in [(3, 4), (2, 3), (4, 3)]))
    assert verdict(answer) == ("network", [], "n3") and answer["next_command"] == "sbatch --exclude=n3 SCRIPT"
    assert answer["nics"] == ([] if release == "2.18" else [{"node": "n3", "device": "mlx5_2"}])


def test_a_saved_scan_places_an_address(explain, tmp_path):
    (tmp_path / "scan.json").write_text(json.dumps(
        {"schema": "rdma-probe/1", "mode": "scan", "verdict": "healthy", "elapsed_s": 1, "findings": [], "warnings": [],
         "results": [], "nodes": [{"name": "n9", "devices": [{"name": "mlx5_4", "port": 1, "kind": "infiniband",
                                                              "lid": 7}]}]}))
    log = ucx_retries("n1", "rlid 7") + ucx_retries("n2", "rlid 7")
    answer = explain(log, options=["--report", tmp_path / "scan.json"])
    assert answer["nics"] == [{"node": "n9", "device": "mlx5_4:1"}]


def test_ranks_are_placed_only_where_one_layout_fits(explain):
    def nodes(text):
        return explain(traceback(9, "ValueError: x") + text, options=["--nodes", "n[1-4]"])["nodes"]

    assert nodes("") == ""
    assert nodes(torchrun_exit("n4", 27, 1, local_rank=3)) == "n2"
    assert nodes(torchrun_exit("n1", 27, 1, local_rank=3)) == ""


def test_the_answer_ends_with_the_next_command(programs):
    def text(log):
        return programs.run("rdma-probe", "explain", "-", "--nodes", "n[1-4]", text=log, status=None).stdout

    assert text(DROPPED).endswith("\n  sbatch --exclude=n2 SCRIPT\n")
    assert text(STARTS + retries((2, 4))).endswith("\n  srun --rdma-probe -w 'n[1-2,4]'\n")
    assert text(EXITS).endswith("\n  srun --rdma-probe -w 'n[1-4]'\n")
    full = text(traceback(2, GPU_FULL))
    assert "ran out of GPU memory. The network is not the cause." in full and "--exclude" not in full


def test_messages_are_found_wherever_they_lie_in_a_long_log(explain):
    for length in range((1 << 18) - 90, (1 << 18) + 10, 9):
        assert verdict(explain("step 1 loss 0.5\n" * 9 + "x" * length + "\n" + DROPPED))[2] == "n2"
    assert verdict(explain("start\n" + "\0" * (1 << 20) + "\n" + DROPPED))[2] == "n2"


def test_a_logs_text_stays_text(programs, tmp_path):
    log = tmp_path / "a\x1b]0;b.out"
    log.write_bytes(b'[rank1]: ValueError: "\x1b]0;title\x07 \xff \xc2\x9b $(id) {}\n')
    shown = programs.probe("explain", log, status=1).stdout
    assert "\\x1b]0;title\\x07 \\xff" in shown and shown.replace("\n", "").isprintable()
    assert "$(id) {}" in programs.json("explain", log, status=1)["evidence"][0]["text"]


@pytest.mark.parametrize("content, complaint", [
    (None, "No such file"), (b"", "is empty"), (b"\n \n", "is empty"), (bytes(5000), "is a binary file"),
    (random.Random(1).randbytes(5000), "is a binary file"), (gzip.compress(b"log", mtime=0), "use `zcat ")])
def test_a_file_that_is_no_log_is_refused(programs, tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "job.out").write_bytes(content)
    done = programs.probe("explain", tmp_path / "job.out", status=2)
    assert complaint in done.stderr and "job.out" in done.stderr and not done.stdout


def test_bad_usage_is_refused(programs, tmp_path):
    assert "--job ID" in programs.probe("explain", status=2).stderr
    assert "is not a job's ID" in programs.probe("explain", "--job", "x", status=2).stderr
    assert "it is a folder" in programs.probe("explain", tmp_path, status=2).stderr
    assert "is a binary file" in programs.probe("explain", programs.bin / "rdma-probe", status=2).stderr


def test_a_node_tells_once_what_befell_its_links(plain_node, programs, explain):
    def news():
        return programs.probe("link-news", plain_node.state / "job-12").stdout

    machine = plain_node.sysroot
    ports = [machine.add_roce_port(number) for number in range(3)]
    links = [machine.root / f"sys/class/net/rdma{number}" for number in range(3)]
    for link, carrier in zip(links, (1, 1, 0)):
        machine.write(link, {"carrier": carrier, "carrier_down_count": 4})
    plain_node.prolog(12)
    machine.write(ports[0], {"hw_counters/packet_seq_err": 50})
    machine.write(links[2], {"carrier_down_count": 5})
    assert news() == ""
    machine.write(links[1], {"carrier_down_count": 6})
    machine.write(ports[0], {"counters/symbol_error": 7})
    line = news()
    assert line == ("n1: during this job, errors rose on mlx5_0:1 (rdma0, 192.0.2.1): symbol_error +7; "
                    "the link of mlx5_1:1 (rdma1, 192.0.2.2) dropped 2 times")
    assert news() == ""
    assert explain(f"slurmstepd: error: rdma-probe: {line}\n")["nics"] == [{"node": "n1", "device": "mlx5_1:1"}]
