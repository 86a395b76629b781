"""What `cmake --install` puts beside the programs: manual pages, completion and the NHC check."""

import re
import shlex
import subprocess

import pytest

from lab.build import CHECKOUT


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


def test_programs_and_packages_have_one_version(prefix):
    version = re.search(r"Version: +(\S+)", (CHECKOUT / "packaging/slurm-rdma-probe.spec").read_text())[1]
    programs = list(prefix.glob("*bin/*"))
    assert len(programs) == 4
    for program in programs:
        assert output(program, "--version") == f"{program.name} {version}\n"


def test_manual_pages_are_well_formed(prefix):
    pages = [file for file in prefix.glob("share/man/*/*") if not file.read_text().startswith(".so")]
    assert len(pages) == 5
    lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning", *pages], capture_output=True, text=True)
    assert [line for line in lint.stdout.splitlines() if "missing date" not in line] == []


def test_manual_pages_list_every_option(prefix):
    probe = prefix / "bin/rdma-probe"
    commands = re.findall(r"^  ([a-z]+) ", output(probe, "--help"), re.MULTILINE)
    helps = [("rdma-probe.1", [probe, command]) for command in commands]
    helps += [("slurm-nodeconf.1", [prefix / "bin/slurm-nodeconf"]),
              ("rdma-probe-prolog.8", [prefix / "sbin/rdma-probe-epilog"])]
    for name, argv in helps:
        options = set(re.findall(r"--[a-z][a-z0-9-]+", output(*argv, "--help"))) - {"--help", "--version"}
        assert options <= set(re.findall(r"--[a-z][a-z0-9-]+", page(prefix, name))), argv


@pytest.mark.parametrize("line, expected", [
    ("rdma-probe do", ["doctor"]),
    ("rdma-probe doctor --s", ["--sysroot"]),
    ("rdma-probe doctor --sysroot ''", []),
    ("rdma-probe run m", ["matrix"]),
    ("rdma-probe run --transport ''", ["auto", "rc", "srd", "tcp"]),
    ("rdma-probe export moon", ["mooncake", "mooncake-nics"]),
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


@pytest.mark.parametrize("options, expected", [
    ("", "status 0\n"),
    ("--ports 8", "die 1 RDMA faulty: .*8.*\nstatus 1\n"),
    ("--no-such-option", "log .*could not test.*--no-such-option.*\nstatus 0\n"),
])
def test_the_nhc_check_drains_only_for_a_fault(prefix, tmp_path, options, expected):
    (tmp_path / "sys").mkdir()
    script = f"""
        die() {{ echo die "$@"; }}
        log() {{ echo log "$@"; }}
        . {prefix}/share/rdma-probe/rdma-probe.nhc
        check_rdma_probe --sysroot {tmp_path} --no-counters {options}
        echo status $?"""
    assert re.fullmatch(expected, bash(prefix, script))
