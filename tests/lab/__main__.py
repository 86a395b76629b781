"""A lab that outlives one command. `up` prints a line to eval, and the other commands read RDMA_PROBE_LAB."""

import argparse
import os
import sys

from . import Lab, LabError
from .build import build_dir
from .network import FABRICS
from .nodes import KINDS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/lab/lab", description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    up = commands.add_parser("up", help="boot a lab and install the build")
    up.add_argument("kind", choices=KINDS)
    up.add_argument("nodes", type=int, nargs="?", default=2)
    run = commands.add_parser("run", help="run a command on the login side")
    run.add_argument("--user", default="root", choices=["root", "alice"])
    run.add_argument("command", nargs=argparse.REMAINDER)
    on = commands.add_parser("on", help="run a command, or one quoted script, as root on a node")
    on.add_argument("node")
    on.add_argument("command", nargs=argparse.REMAINDER)
    shape = commands.add_parser("shape", help="slow down one link")
    cut = commands.add_parser("cut", help="drop everything on one link")
    for command in (shape, cut):
        command.add_argument("node")
        command.add_argument("rail", help="1, 2 or mgmt")
    shape.add_argument("--mbit", type=float)
    shape.add_argument("--direction", choices=["send", "receive", "both"], default="both")
    shape.add_argument("--loss-percent", type=float, default=0)
    shape.add_argument("--delay-ms", type=float, default=0)
    commands.add_parser("shape-all", help="give every rail one rate").add_argument("mbit", type=float)
    commands.add_parser("fabric", help="rewire the rails").add_argument("fabric", choices=FABRICS)
    commands.add_parser("restore", help="undo shaping and cuts")
    commands.add_parser("install", help="install the build again").add_argument("build", nargs="?", default=build_dir())
    commands.add_parser("down", help="end the lab")
    return parser.parse_args()


def run_in_foreground(lab: Lab, arguments: argparse.Namespace) -> int:
    ours = {"stdin": None, "stdout": None, "stderr": None}
    command = arguments.command[0] if len(arguments.command) == 1 else arguments.command
    if arguments.action == "on":
        process = lab.start_on(arguments.node, command, **ours)
    else:
        passed = {name: value for name, value in os.environ.items() if name.startswith(("RDMA_PROBE_", "TERM"))}
        passed.pop("RDMA_PROBE_LAB")
        process = lab.start(command, arguments.user, passed, None, **ours)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.send_signal(2)


def main() -> int:
    arguments = parse_arguments()
    if arguments.action == "up":
        lab = Lab.up(arguments.kind, arguments.nodes)
        lab.install(build_dir())
        lab.detach()
        print(f"export RDMA_PROBE_LAB={lab.folder}")
        return 0
    if "RDMA_PROBE_LAB" not in os.environ:
        raise LabError('RDMA_PROBE_LAB is not set: start with eval "$(tests/lab/lab up guests)"')
    lab = Lab.attach(os.environ["RDMA_PROBE_LAB"])
    match arguments.action:
        case "run" | "on":
            return run_in_foreground(lab, arguments)
        case "shape":
            lab.shape(arguments.node, arguments.rail, arguments.mbit, arguments.direction, arguments.loss_percent,
                      arguments.delay_ms)
        case "shape-all":
            lab.shape_all(arguments.mbit)
        case "cut":
            lab.cut(arguments.node, arguments.rail)
        case "fabric":
            lab.set_fabric(arguments.fabric)
        case "restore":
            lab.restore()
        case "install":
            print(lab.install(arguments.build))
        case "down":
            lab.down()
    return 0


try:
    sys.exit(main())
except LabError as error:
    sys.exit(f"lab: {error}")
