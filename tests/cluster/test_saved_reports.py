"""What real runs save, and what the other commands make of it."""

import csv
import json

from replay import check_replay
from report_schema import check_report


def test_a_run_saves_every_format_and_its_report_reads_back(namespaces):
    lab = namespaces
    lab.shape_all(100)
    lab.cut("n3", 2)
    run = lab.run(["srun", "--rdma-probe", "-N5", "--rdma-dev=rail1,rail2", "--rdma-output=a.json,a.csv,a.html,a.prom"])
    assert run.returncode == 1, run.stdout + run.stderr
    document = json.loads((lab.scratch / "a.json").read_text())
    check_report(document)
    check_replay(document)
    assert document["exclude"] == "n3" and "--exclude=n3\n" in run.stdout
    assert lab.run(["rdma-probe", "report", "a.json"], check=True).stdout.splitlines()[-2:-1] == [
        "To keep jobs off them: --exclude=n3"]
    assert len(list(csv.DictReader((lab.scratch / "a.csv").read_text().splitlines()))) == len(document["results"])
    assert document["cluster"] == "lab" and document["started_at"] <= document["finished_at"]
    lab.run(["rdma-probe", "report", "a.json", "--output=later.html"], check=True)
    for name in ("a.html", "later.html"):
        page = (lab.scratch / name).read_text()
        for words in ("<caption>NIC n3 rail2<", lab.address("n3", 2), "<th>Machine ID<", "<th>Cluster</th><td>lab<"):
            assert words in page, name
    assert 'rdma_probe_nic_faulty{node="n3",device="rail2",port="1"} 1' in (lab.scratch / "a.prom").read_text()
    assert "NCCL_SOCKET_IFNAME==rail1\n" in lab.run(["rdma-probe", "export", "nccl", "a.json"], check=True).stdout


def test_every_line_of_a_check_under_srun_names_its_node(namespaces):
    done = namespaces.run(["srun", "-w", "n4,n5", "--label", "rdma-probe", "check", "--ports=99", "--no-counters"])
    verdicts = sorted(line.split(":")[1] for line in done.stdout.splitlines())
    assert verdicts == [" RDMA faulty on n4", " RDMA faulty on n5"]
