"""A day's soak of a large simulated fabric, and what sampling costs the timed loop."""

import re
import subprocess
import tempfile
from pathlib import Path

from .coordinator import usage_of
from .harness import Bench
from .message_rate import our_rate_mpps

DAY_S = 24 * 3600


def _a_day(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "soak.json")
        output = subprocess.run([bench.build_dir / "tests/unit/plan/soak_scale", "1024", str(DAY_S), report], text=True,
                                capture_output=True, check=True, timeout=3600).stdout
        bench.record("24 h of 1,024 x 8 NICs: report (MiB)", [report.stat().st_size / 2**20], at_most=100)
    kept, made, findings, recording_mib = map(int, re.findall(r"\d+", output))
    bench.record("events kept / events made", [kept / made], 1, 1, f"{made} events, {findings} findings")
    # The simulation has no sockets, and what they take does not depend on the length.
    _, serving_mib = usage_of(bench.build_dir, 1024, 8, "soak --duration 30s")
    bench.record("peak memory (MiB)", [recording_mib + serving_mib], at_most=1024,
                 note=f"{recording_mib} for the day, and {serving_mib:.0f} for 30 s with stand-in agents")


def run(bench: Bench) -> None:
    # A measurement is sampled only where it has a fixed duration.
    bench.ratio("64 B writes, sampled / not sampled", lambda: our_rate_mpps(bench, False, "-D 100ms"),
                lambda: our_rate_mpps(bench, False, "--iters 25000000"), "Mmsg/s", 100, at_least=0.99)
    _a_day(bench)
