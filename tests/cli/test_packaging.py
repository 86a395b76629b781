"""What `cmake --install` puts beside the programs: the manual and its man pages, completion and the NHC check."""

import json
import os
import re
import shlex
import subprocess

import pytest

from lab.build import CHECKOUT
from standins.tcpx.hardware import Sysroot


def output(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=60, **options).stdout


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", build_dir, "--prefix", folder)
    return folder


def bash(prefix, script):
    return output("bash", "-c", script, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"})


def page(prefix, name):
    text = output("mandoc", "-Tascii", "-Owidth=500", prefix / f"share/man/man{name[-1]}" / name)
    return re.sub(".\b", "", text)


def test_the_fragment_names_the_installed_plugin_and_nothing_is_activated(prefix):
    keyword, plugin = (prefix / "share/rdma-probe/10-rdma-probe.conf").read_text().splitlines()[-1].split()
    assert keyword == "optional"
    assert plugin == str(next(prefix.glob("**/spank_rdma_probe.so")))
    assert not (prefix / "etc").exists()


def test_the_example_slurm_conf_cannot_replace_a_sites_prolog_flags(prefix):
    lines = (prefix / "share/rdma-probe/slurm.conf").read_text().splitlines()
    assert [line for line in lines if line and not line.startswith("#")] == [
        f"Prolog={prefix}/sbin/rdma-probe-prolog", f"Epilog={prefix}/sbin/rdma-probe-epilog"]


def test_the_files_for_requests_and_monitoring_are_shipped(prefix):
    shipped = {file.name for file in (prefix / "share/rdma-probe").iterdir()}
    assert shipped >= {"rdma-probe-requests.path", "prometheus-alerts.yml", "grafana-dashboard.json"}


@pytest.mark.parametrize("name", ["patrol", "requests"])
def test_the_patrols_timer_is_shipped_and_its_services_only_look(prefix, name):
    service = (prefix / f"share/rdma-probe/rdma-probe-{name}.service").read_text()
    assert re.findall(r"^ExecStart=(\S+) patrol (?!.*--drain)", service, re.MULTILINE) == [f"{prefix}/bin/rdma-probe"]
    assert "OnCalendar=" in (prefix / "share/rdma-probe/rdma-probe-patrol.timer").read_text()


def test_programs_and_packages_have_one_version(prefix):
    version = re.search(r"Version: +(\S+)", (CHECKOUT / "packaging/slurm-rdma-probe.spec").read_text())[1]
    programs = list(prefix.glob("*bin/*"))
    assert len(programs) == 5
    for program in programs:
        assert output(program, "--version") == f"{program.name} {version}\n"


def test_manual_pages_are_well_formed(prefix):
    pages = [file for file in prefix.glob("share/man/*/*") if not file.read_text().startswith(".so")]
    assert len(pages) == 6
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning", *pages], capture_output=True, text=True)
    assert [line for line in lint.stdout.splitlines() if "missing date" not in line] == []


def test_the_page_of_findings_has_every_code_and_help_points_to_it(prefix):
    # A report gives these three under other codes, which say more.
    codes = set(re.findall(r'\.code = "(.*?)"', (CHECKOUT / "lib/model/finding.hpp").read_text()))
    codes -= {"shortfall", "absent", "not-run"}
    text = page(prefix, "rdma-probe-findings.7")
    assert len(codes) > 25 and codes <= set(re.findall(r"[a-z-]+", text))
    prose = re.sub(r"Next: .*", "", text)  # the sample of a finding quotes a command as the program does
    assert "Likely causes:" in prose and "`" not in prose and "](" not in prose
    assert "man rdma-probe-findings" in output(prefix / "bin/rdma-probe", "--help")


def test_manual_pages_list_every_option(prefix):
    probe = prefix / "bin/rdma-probe"
    commands = re.findall(r"^  ([a-z]+) ", output(probe, "--help"), re.MULTILINE)
    helps = [("rdma-probe.1", [probe, command]) for command in commands]
    helps += [("slurm-nodeconf.1", [prefix / "bin/slurm-nodeconf"]),
              ("rdma-probe-prolog.8", [prefix / "sbin/rdma-probe-epilog"])]
    for name, argv in helps:
        options = set(re.findall(r"--[a-z][a-z0-9-]+", output(*argv, "--help"))) - {"--help", "--version"}
        assert options <= set(re.findall(r"--[a-z][a-z0-9-]+", page(prefix, name))), argv


def anchors_of(file):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", file.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_of_the_installed_manual_leads_somewhere_and_one_leads_to_every_page(prefix):
    manual = prefix / "share/doc/slurm-rdma-probe"
    broken, reached = [], set()
    for file in manual.rglob("*.md"):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", file.read_text()):
            target = file.parent / (path or file.name)
            if not target.is_file() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{file.name}: {path}#{anchor}")
            elif path:
                reached.add(target.name)
    assert broken == []
    assert {file.name for file in CHECKOUT.glob("docs/*.md")} <= reached


def test_the_readme_installs_what_the_build_needs():
    def words(pattern, file):
        return set(" ".join(re.findall(pattern, (CHECKOUT / file).read_text())).split())

    assert words(r"(?m)^build: (.*)", "tests/packages.txt") - words("apt-get install (.*)", "README.md") \
        == {"ninja-build"}


def test_the_example_configuration_and_the_manual_have_the_same_thresholds():
    example = (CHECKOUT / "etc/slurm/rdma-probe.toml").read_text().split("[judge]\n")[1].split("\n\n")[0]
    documented = {}
    for keys, values in re.findall(r"(?m)^\| (`.*?) \| ([\d., ]+) \|",
                                   (CHECKOUT / "docs/options.md").read_text().split("## Thresholds")[1]):
        documented.update(zip(keys.replace("`", "").split(", "), values.split(", ")))
    assert len(documented) > 10 and dict(re.findall(r"(?m)^#(\w+) = (.*)", example)) == documented


@pytest.mark.parametrize("line, expected", [
    ("rdma-probe do", ["doctor"]),
    ("rdma-probe doctor --s", ["--sysroot"]),
    ("rdma-probe doctor --sysroot ''", []),
    ("rdma-probe run m", ["matrix"]),
    ("rdma-probe run --transport ''", ["auto", "rc", "srd", "tcp"]),
    ("rdma-probe export moon", ["mooncake", "mooncake-nics"]),
    ("rdma-probe wa", ["watch"]),
    ("rdma-probe explain --j", ["--job", "--json"]),
    ("rdma-probe watch --j", ["--job", "--json"]),
    ("slurm-nodeconf gr", ["gres.conf"]),
    ("slurm-nodeconf slurm.conf --include-", ["--include-gpu-types", "--include-hyperthreads"]),
])
def test_completion(prefix, line, expected):
    words = shlex.split(line)
    script = f"""
        . {prefix}/share/bash-completion/completions/{words[0]}
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        _rdma_probe_complete {shlex.join([words[0], words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}" """
    assert bash(prefix, script).split() == expected


def nhc(prefix, machine, options, setting=""):
    """With NHC's own PATH, and stand-ins for its functions."""
    script = f"""
        PATH=/sbin:/usr/sbin:/bin:/usr/bin {setting}
        die() {{ echo die "$@"; }}
        log() {{ echo log "$@"; }}
        syslog() {{ echo syslog "$@"; }}
        . {prefix}/share/rdma-probe/rdma-probe.nhc
        check_rdma_probe --sysroot {machine.root} --state {machine.root}/check.json {options}
        echo status $?"""
    return bash(prefix, script)


@pytest.mark.parametrize("options, setting, expected", [
    ("", "", "status 0\n"),
    ("--ports 8", "", "die 1 RDMA faulty on .*8.*\nstatus 1\n"),
    ("--ports eight", "", 'die 1 .*cannot run .status 2.*not "eight"\nstatus 1\n'),
    ("", "RDMA_PROBE_PROGRAM=/nowhere", "die 1 .*cannot run .status 127.*/nowhere.*\nstatus 1\n"),
    ("", "CMD_DEFAULT_TIMEOUT=0.1 RDMA_PROBE_PROGRAM={hangs}", "log .*could not test.*\nsyslog .*\nstatus 0\n"),
])
def test_the_nhc_check_fails_for_a_fault_and_when_it_can_never_run(prefix, tmp_path, options, setting, expected):
    hangs = tmp_path / "hangs"
    hangs.write_text("#!/bin/sh\nexec sleep 60\n")
    hangs.chmod(0o755)
    assert re.fullmatch(expected, nhc(prefix, Sysroot(tmp_path), options, setting.format(hangs=hangs)))


def test_the_nhc_check_holds_a_counter_fault(prefix, tmp_path):
    machine = Sysroot(tmp_path)
    port = machine.add_roce_port(0)
    passed, failed = "status 0\n", (f"die 1 RDMA faulty on {os.uname().nodename.split('.')[0]}: mlx5_0:1 symbol_error "
                                    "rose by 500, and is over its limit of 120 an hour\nstatus 1\n")
    assert nhc(prefix, machine, "") == passed
    state = json.loads((tmp_path / "check.json").read_text())
    del state["faults"], state["backlogs"]  # as 1.0.0 wrote it
    (tmp_path / "check.json").write_text(json.dumps(state))
    machine.write(port, {"counters/symbol_error": 500})
    assert [nhc(prefix, machine, options) for options in ("", "", "--hold 1ms", "--ignore-counters symbol_error", "")] \
        == [failed, failed, passed, passed, failed]
    machine.reboot()
    assert nhc(prefix, machine, "") == passed
