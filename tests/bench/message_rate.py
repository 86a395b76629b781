"""The software cost of a 64 B write: both programs on a stand-in device that completes every request at once."""

import json
import tempfile
from pathlib import Path

from .harness import Bench
from .peers import RELEASE, perftest_row, release_build
from .private_host import INSTANT_DEVICE, run_privately

PAIRS = 20
# The fastest of post lists 16 to 1,024 with depths 128 to 4,096, with either posting interface.
PERFTEST_BEST = "-t 512 -l 256 -Q 256 -n 20480000 --use_old_post_send"


def _environment(bench: Bench, extended: bool) -> dict[str, str]:
    stand_in = {"STAND_IN": str(bench.build_dir / "standins/instant_device.so")}
    return stand_in | {"INSTANT_EXTENDED": "1"} if extended else stand_in


def our_rate_mpps(bench: Bench, extended: bool, options: str, build: Path | None = None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run_privately(INSTANT_DEVICE + f"LD_PRELOAD=$STAND_IN {build or bench.build_dir}/bin/rdma-probe run "
                      f"--launcher local --test write_bw -s 64 {options} --output {folder}/r.json",
                      _environment(bench, extended))
        return float(json.loads(Path(folder, "r.json").read_text())["results"][0]["message_rate_mpps"])


def _perftest(bench: Bench, extended: bool, options: str) -> float:
    command = f"LD_PRELOAD=$STAND_IN ib_write_bw -F -s 64 {options}"
    output = run_privately(f"{command} >/dev/null &\nuntil ss -Hltn | grep -q 18515; do sleep 0.02; done\n"
                           f"{command} 127.0.0.1; wait", _environment(bench, extended))
    return perftest_row(output)[4]


def run(bench: Bench) -> None:
    # Above 20,000 messages perftest stops taking a time stamp for each, which only helps it.
    cases = [("defaults", "", "-n 5000000", 2.0),
             ("no list, 1 in 100 signalled", "-l 1 -Q 100 -t 128", "-n 5000000", 1.0),
             ("lists of 32, signalled once", "-l 32 -Q 32 -t 128", "-l 32 -Q 32 -n 20480000", 1.0),
             ("each one's best flags", "-t 512 -l 256 --post-api list", PERFTEST_BEST, 1.0)]
    for extended in (True, False):
        for name, our_options, their_options, at_least in cases[:None if extended else -1]:
            bench.ratio(f"{'ibv_wr_*' if extended else 'ibv_post_send'} device, {name}",
                        lambda: our_rate_mpps(bench, extended, f"-D 200ms {our_options}"),
                        lambda: _perftest(bench, extended, their_options), "Mmsg/s", PAIRS, at_least)
        bench.ratio(f"the same device, defaults / {RELEASE}", lambda: our_rate_mpps(bench, extended, "-D 200ms"),
                    lambda: our_rate_mpps(bench, extended, "-D 200ms", release_build()), "Mmsg/s", 3 * PAIRS, 0.97)
