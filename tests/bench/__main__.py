"""Runs the named benchmarks, or all. The status is 1 if a target was missed."""

import argparse
import importlib
import sys
from pathlib import Path

from lab.build import build_dir
from lab.pool import Pool

from .harness import Bench


def main() -> int:
    known = sorted(file.stem for file in Path(__file__).parent.glob("[a-z]*.py") if "\ndef run(" in file.read_text())
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    pool = Pool(build_dir())
    bench = Bench(build_dir(), pool)
    try:
        for name in names:
            importlib.import_module(f"bench.{name}").run(bench)
    finally:
        pool.close()
        print(f"\n{bench.table()}")
    return int(bench.missed)


sys.exit(main())
