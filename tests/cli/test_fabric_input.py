"""Maps that are damaged, foreign, too large or oddly saved, and what the real ibnetdiscover prints."""

import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from node_programs import NodePrograms
from standins.fabric_maps import fat_tree


@pytest.fixture
def programs(build_dir, tmp_path):
    return NodePrograms(build_dir, tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "map"


def refusal(programs, path):
    """Both programs refuse in the same words, and print nothing else."""
    results = [programs.probe("fabric", path, "--json", status=2),
               programs.run("slurm-nodeconf", "topology.conf", "--fabric-map", path, status=2)]
    assert [result.stdout for result in results] == ["", ""]
    (words,) = {result.stderr.split(": ", 1)[1] for result in results}
    return words


@pytest.mark.parametrize("share", [0.2, 0.5, 0.9, 0.999])
@pytest.mark.parametrize("at_a_gap", [False, True])
def test_a_truncated_dump_is_refused_with_its_last_line(programs, path, share, at_a_gap):
    text = fat_tree(2, 4, 2).dump()
    text = text[:int(len(text) * share)]
    text = text[:text.rindex("\n\n") + 1] if at_a_gap else text
    path.write_text(text)
    assert re.match(rf"{path}: line {len(text.splitlines())}: .*`ibnetdiscover > FILE`", refusal(programs, path))


@pytest.mark.parametrize("content, line", [
    (b"", 1),
    (b"# Slurm\nSwitchName=s0 Nodes=n[1-4]\n", 2),
    (b'{"schema": "rdma-probe/1"}', 1),
    (b"PK\x03\x04\x14\0\0\0\x1b[2J\xff", 1),
    (b'Switch\t: 0x0002c90300000010 ports 36 "leaf" enhanced port 0 lid 1 lmc 0\n', 1),
    (b"CA     4  1 0x0002c90300000020 4x HDR - SW     1  7 0x0002c90300000010 ( 'n1 mlx5_0' - 'leaf' )\n", 1),
])
def test_a_foreign_file_is_refused_with_its_line_and_the_formats(programs, path, content, line):
    path.write_bytes(content)
    words = refusal(programs, path)
    assert re.fullmatch(rf"{path}: line {line}: .*ibnetdiscover.*node, device, switch, port\n", words)
    assert words[:-1].isprintable()


def test_a_file_over_the_limit_is_refused(programs, path):
    with path.open("wb") as file:
        file.truncate(1 << 40)  # which would take far longer to read than a program is given
    assert "larger than the limit of 256" in refusal(programs, path)


def test_too_many_rows_are_refused(programs, path):
    path.write_text("node,device,switch,port\n" + "".join(f"n{n},d,s,1\n" for n in range(2**19 + 1)))
    assert "line 524290: more than the limit of 524288 NICs" in programs.probe("fabric", path, status=2).stderr


@pytest.mark.parametrize("encoding, order, case, dialect", [
    ("utf-8-sig", [0, 1, 2, 3], str.title, {}),
    ("utf-8", [3, 2, 0, 1], str.upper, {"delimiter": ";", "quoting": csv.QUOTE_ALL}),
    ("utf-16", [1, 0, 3, 2], str.lower, {"delimiter": "\t"}),
    ("cp1252", [0, 1, 2, 3], str.lower, {"lineterminator": "\r"}),
])
def test_a_csv_map_reads_the_same_however_a_spreadsheet_saved_it(programs, path, encoding, order, case, dialect):
    fabric = fat_tree(2, 4, 4)
    fabric.swap(*fabric.hosts["gpu002"][:2])
    fabric.unplug(fabric.hosts["gpu007"][3])
    path.write_text(fabric.csv())
    plain = programs.json("fabric", path, status=1)
    assert [(each["code"], each["node"]) for each in plain["findings"]] == [("swapped-cables", "gpu002"),
                                                                            ("missing-nic", "gpu007")]
    assert "no uplinks and no rates" in plain["notes"][0]
    text = io.StringIO()
    rows = [list(map(case, ["node", "device", "switch", "port"])), *fabric.rows()]
    csv.writer(text, **dialect).writerows([*(row[at] for at in order), "geprüft, ja; 2"] for row in rows)
    path.write_bytes(text.getvalue().encode(encoding))
    assert programs.json("fabric", path, status=1) == plain


def test_descriptions_stay_text(programs, path):
    fabric = fat_tree(2, 4, 4)
    leaf = fabric.leaves[0]
    leaf.description = 'a\x1b[2J"{}%n\\\x07\udcff\u202e<b>'
    for nic in fabric.hosts["gpu002"]:
        nic.description = nic.description.replace("gpu002", "n\x1b]0;x\x07")
    fabric.unplug(leaf, max(leaf.cables))
    fabric.train(fabric.hosts["gpu002"][0], 1, "1xSDR")
    path.write_bytes(fabric.dump().encode(errors="surrogateescape"))
    uplinks, link = programs.json("fabric", path, status=1)["findings"]
    assert uplinks["switch_name"] == r'a\x1b[2J"{}%n\\x07\xff\xe2\x80\xae<b>'
    assert link["node"] == r"n\x1b]0;x\x07"
    shown = programs.probe("fabric", path, status=1).stdout
    assert uplinks["switch_name"] in shown and shown.replace("\n", "").isprintable()


# ibsim's sockets are abstract, so they belong to the network namespace. It ends with the PID namespace.
DISCOVER = """
ibsim -s -n "$1" >ibsim.log 2>&1 &
until grep -q @sim:ctl /proc/net/unix; do kill -0 $! || { cat ibsim.log >&2; exit 1; }; sleep 0.05; done
library=$2
shift 2
LD_PRELOAD=$library ibnetdiscover "$@"
"""


@pytest.fixture
def discover(tmp_path):
    search_path = "/usr/sbin:/usr/bin:/sbin:/bin"
    library = next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"), None)
    if not library or not all(shutil.which(name, path=search_path) for name in ("ibsim", "ibnetdiscover")):
        pytest.skip("needs the packages of the group ibsim in tests/packages.txt")
    private = ["unshare", "--net", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*private, "true"], capture_output=True, timeout=60).returncode != 0:
        pytest.skip("needs root, for a private network namespace")

    def run(fabric, *options):
        (tmp_path / "net").write_text(fabric.dump())
        result = subprocess.run([*private, "sh", "-c", DISCOVER, "sh", "net", library, *options], cwd=tmp_path,
                                env={"PATH": search_path}, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("options", [[], ["--grouping"], ["--full"]])
def test_what_the_real_ibnetdiscover_prints(programs, path, discover, options):
    fabric = fat_tree(2, 6, 4, rate="4xHDR")  # the fastest that ibsim knows
    fabric.add_aggregation_nodes()
    leaf = fabric.leaves[1]
    fabric.swap(*fabric.hosts["gpu002"][2:])
    fabric.unplug(leaf, leaf.ports_to(fabric.spines[0])[0])
    fabric.unplug(fabric.hosts["gpu009"][0])
    fabric.train(fabric.hosts["gpu011"][3], 1, "4xEDR")
    path.write_text(discover(fabric, *options))
    assert "Initiated from node" in path.read_text()
    document = programs.json("fabric", path, status=1)
    assert (document["switches_in_tier"], document["hosts"], document["host_links"]) == ([8, 4], 12, 47)
    assert [(each["code"], each.get("node") or each["switch_name"]) for each in document["findings"]] == [
        ("swapped-cables", "gpu002"), ("missing-uplinks", leaf.description), ("missing-nic", "gpu009"),
        ("degraded-link", "gpu011")]
