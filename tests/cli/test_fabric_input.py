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


def faulty_fabric():
    fabric = fat_tree(2, 6, 4, rate="4xHDR")  # the fastest that ibsim knows
    fabric.add_aggregation_nodes()
    leaf = fabric.leaves[1]
    fabric.swap(*fabric.hosts["gpu002"][2:])
    fabric.unplug(leaf, leaf.ports_to(fabric.spines[0])[0])
    fabric.unplug(fabric.hosts["gpu009"][0])
    fabric.train(fabric.hosts["gpu011"][3], 1, "4xEDR")
    return fabric


def each_line(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def in_a_log(text):
    return ("==== log 2026.01.05 10:00:00 ====\nLast login: Mon Jan  5\n[admin@ufm ~]$ sudo ibnetdiscover\n"
            "[sudo] password for admin:\nibwarn: [71] mad_rpc: _do_madrpc failed\n"
            f"{text}[1]+  Done  sleep 1\n[admin@ufm ~]$ ibstat\nCA 'mlx5_0'\n\tCA type: MT4129\n[admin@ufm ~]$ ")


TERMINALS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\r\n"),
    "no tabs": lambda text: text.replace("\t", ""),
    "spaces for tabs": lambda text: text.expandtabs(),
    "web page": lambda text: text.expandtabs().replace("  ", "\u00a0 "),
    "times": lambda text: each_line(text, lambda _, line: f"[2026-01-05 10:00:00.123] {line}"),
    "pdsh": lambda text: each_line(text, lambda _, line: f"ufm1: {line}"),
    "less": lambda text: each_line(text, lambda n, line: "\x1b[7mlines 1-23\x1b[27m\x1b[K" * (n % 23 == 22) + line
                                   + "\x1b[m"),
    "more": lambda text: each_line(text, lambda n, line: ("--More--" + "\b \b" * 8) * (n % 23 == 22) + line),
    "messages": lambda text: each_line(text, lambda n, line: line + "\nMessage from syslogd@ufm" * (n % 7 == 0)),
}


@pytest.mark.parametrize("form", ["dump", "ports"])
@pytest.mark.parametrize("terminal", TERMINALS)
def test_a_terminals_log_reads_like_the_map_in_it_and_is_refused_if_that_is_cut(programs, path, form, terminal):
    fabric = faulty_fabric()
    path.write_text(fabric.dump())
    plain = programs.json("fabric", path, status=1)
    text = getattr(fabric, form)()
    path.write_text(TERMINALS[terminal](in_a_log(text)))
    assert len(plain["findings"]) == 4 and programs.json("fabric", path, status=1) == plain
    for part in (text[:len(text) // 2] + "^C\n", text[len(text) // 2:]):
        path.write_text(TERMINALS[terminal](in_a_log(part)))
        assert "cut short" in programs.probe("fabric", path, status=2).stderr


@pytest.mark.parametrize("form, columns", [("dump", 40), ("dump", 60), ("dump", 80), ("ports", 80)])
def test_lines_that_the_terminal_wrapped_are_refused(programs, path, form, columns):
    text = getattr(faulty_fabric(), form)().expandtabs()
    path.write_text(re.sub(rf"(.{{{columns}}})(?=.)", "\\1\n", text))
    assert "the terminal wrapped it" in refusal(programs, path)


@pytest.mark.parametrize("form", ["dump", "ports"])
def test_a_log_of_two_runs_is_refused(programs, path, form):
    path.write_text(2 * in_a_log(getattr(faulty_fabric(), form)()))
    assert "may hold two maps" in refusal(programs, path)


def test_a_log_with_both_forms_has_each_cable_once(programs, path):
    fabric = fat_tree(2, 4, 2)
    path.write_text(in_a_log(fabric.ports()) + in_a_log(fabric.dump()))
    assert programs.json("fabric", path)["host_links"] == 16


@pytest.mark.parametrize("form", ["swp{}s{}", "Ethernet{}/{}", "FourHundredGigE1/{}/{}", "et-0/0/{}:{}", "1/{}/{}"])
def test_a_finding_gives_a_port_as_the_switch_names_it(programs, path, form):
    fabric = fat_tree(1, 8, 4)
    fabric.swap(*fabric.hosts["gpu003"][:2])
    rows = [",".join([*row[:3], form.format(17, row[3])]) for row in fabric.rows()]
    path.write_text("\n".join(["node,device,switch,port", *rows]))
    finding, = programs.json("fabric", path, status=1)["findings"]
    assert f"mlx5_0 is on {fabric.leaves[1].description} port {form.format(17, 3)} and" in finding["reason"]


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
    (b'\n< Ca\t1 "H-0002c90300000020"\t\t# "n1 mlx5_0"\n', 2),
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


@pytest.mark.parametrize("options", [[], ["--grouping"], ["--full"], ["--show"], ["--ports"], ["--ports", "--show"]])
def test_what_the_real_ibnetdiscover_prints(programs, path, discover, options):
    fabric = faulty_fabric()
    leaf = fabric.leaves[1]
    path.write_text(discover(fabric, *options))
    assert ("Initiated from node" in path.read_text()) == ("--ports" not in options)
    document = programs.json("fabric", path, status=1)
    assert (document["switches_in_tier"], document["hosts"], document["host_links"]) == ([8, 4], 12, 47)
    assert [(each["code"], each.get("node") or each["switch_name"]) for each in document["findings"]] == [
        ("swapped-cables", "gpu002"), ("missing-uplinks", leaf.description), ("missing-nic", "gpu009"),
        ("degraded-link", "gpu011")]
