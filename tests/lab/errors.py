"""What goes wrong with a lab itself, as opposed to the program under test."""

import subprocess
import time
from collections.abc import Callable


class LabError(Exception):
    """The lab did not do what it was asked."""


class LabUnavailable(LabError):
    """This machine cannot run the lab."""


def checked(result: "subprocess.CompletedProcess[str]") -> "subprocess.CompletedProcess[str]":
    if result.returncode != 0:
        raise LabError(f"{result.args} ended with status {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def wait_until(condition: Callable[[], bool], timeout_s: float, complaint: Callable[[], str]) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"after {timeout_s:g} s, {complaint()}")
        time.sleep(0.1)
