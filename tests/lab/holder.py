"""The first process of a lab's PID namespace. When it ends, the kernel ends everything else in the lab.

It ends on SIGTERM or when its standard input closes, which is how it learns that its owner has died.
An owner that writes a line first leaves the lab running.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress


def end(*_: object) -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    for _attempt in range(20):  # A dying process may still add a file.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
        if not os.path.exists(sys.argv[1]):
            break
        time.sleep(0.05)
    os._exit(0)


def main() -> None:
    if os.getpid() != 1:
        sys.exit("holder.py runs only as the first process of a new PID namespace")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, end)
    print("ready", flush=True)
    if not sys.stdin.readline():
        end()
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
