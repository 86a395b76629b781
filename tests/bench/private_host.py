"""Running a script on a made-up host: its own network, and an empty /sys/class."""

import os
import subprocess
from collections.abc import Mapping

SET_UP = "set -e; ip link set lo up; mount -t tmpfs class /sys/class\n"


def instant_devices(count: int) -> str:
    """The lines of a script that make the sysfs entries of instant_device.so, with as many counters as mlx5 has."""
    return f"""
        for number in $(seq 0 {count - 1}); do
          port=/sys/class/infiniband/instant$number/ports/1
          mkdir -p $port/gids $port/counters $port/hw_counters && cd $port
          echo '1: CA' >../../node_type; echo '4: ACTIVE' >state; echo InfiniBand >link_layer; echo 0x1 >lid
          echo fe80:0000:0000:0000:0000:0000:0000:0001 >gids/0
          for name in $(seq 25); do echo 0 >counters/c$name; echo 0 >hw_counters/h$name; done
          echo 12 >hw_counters/lifespan
        done
        """


def run_privately(script: str, env: Mapping[str, str], timeout_s: float = 120) -> str:
    done = subprocess.run(["unshare", "--net", "--mount", "bash", "-c", SET_UP + script], text=True, timeout=timeout_s,
                          env={"PATH": os.environ["PATH"], "RDMA_PROBE_CONFIG": "/dev/null", **env},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout
