"""Running a script on a made-up host: its own network, and an empty /sys/class."""

import os
import subprocess
from collections.abc import Mapping

SET_UP = "set -e; ip link set lo up; mount -t tmpfs class /sys/class\n"
# The sysfs entries of instant_device.so.
INSTANT_DEVICE = """
    mkdir -p /sys/class/infiniband/instant0/ports/1/gids && cd /sys/class/infiniband/instant0/ports/1
    echo '1: CA' >../../node_type; echo '4: ACTIVE' >state; echo InfiniBand >link_layer; echo 0x1 >lid
    echo fe80:0000:0000:0000:0000:0000:0000:0001 >gids/0
    """


def run_privately(script: str, env: Mapping[str, str], timeout_s: float = 120) -> str:
    done = subprocess.run(["unshare", "--net", "--mount", "bash", "-c", SET_UP + script], text=True, timeout=timeout_s,
                          env={"PATH": os.environ["PATH"], "RDMA_PROBE_CONFIG": "/dev/null", **env},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout
