"""Seeded pairs of slurm.conf and gres.conf for node n1: a sound pair in one of the usual styles, then a few changes.
The generator does not know which changes Slurm accepts."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from standins.machine import Machine

Line = dict[str, object]


@dataclass(frozen=True)
class Gpu:
    minor: int
    model: str
    cores: str

    @property
    def name(self) -> str:
        return self.model.lower().replace(" ", "_")

    @property
    def file(self) -> str:
        return f"/dev/nvidia{self.minor}"


@dataclass(frozen=True)
class Hardware:
    """Two sockets of four cores."""
    threads: int
    gpus: tuple[Gpu, ...]

    def write(self, root: Path) -> None:
        machine = Machine(root).processors(2, 4, self.threads)
        for bus, gpu in enumerate(self.gpus, start=1):
            first, last = map(int, gpu.cores.split("-"))
            card = machine.nvidia_gpu(f"00/00:0{bus}.0/0{bus}:00.0", gpu.minor, first // 4, gpu.model)
            cpus = [f"{first + 8 * thread}-{last + 8 * thread}" for thread in range(self.threads)]
            machine.write(card, {"local_cpulist": ",".join(cpus)})

    def links(self, own: Gpu) -> str:
        return ",".join("-1" if gpu is own else "0" for gpu in self.gpus)


A100, T4 = "NVIDIA A100-SXM4-40GB", "Tesla T4"
HARDWARE = {
    "alike": Hardware(2, (Gpu(0, A100, "0-3"), Gpu(1, A100, "0-3"), Gpu(2, A100, "4-7"), Gpu(3, A100, "4-7"))),
    "mixed": Hardware(1, (Gpu(2, A100, "0-3"), Gpu(1, A100, "4-7"), Gpu(0, T4, "4-7"))),
    "half-socket": Hardware(1, (Gpu(0, T4, "0-1"), Gpu(1, T4, "4-7")))}


@dataclass
class Pair:
    hardware: Hardware
    top: Line = field(default_factory=lambda: {"GresTypes": "gpu", "SelectType": "select/cons_tres"})
    node: Line = field(default_factory=dict)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    gpus: list[Line] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    files: dict[str, str | None] = field(default_factory=dict)  # None takes a file away
    node_file: str | None = None

    def add_resource(self, gres: str, *lines: str) -> None:
        self.top["GresTypes"] = f"{self.top.get('GresTypes', 'gpu')},{gres.split(':')[0]}"
        self.node["Gres"] = f"{self.node.get('Gres', 'gpu:0')},{gres}"
        self.others += lines

    def texts(self) -> dict[str, str]:
        node = line_text({"NodeName": "n1", "NodeAddr": "127.0.0.1"} | self.node)
        top = [f"{key}={value}" for key, value in self.top.items()]
        files: dict[str, str | None] = {
            "slurm.conf": "\n".join([*top, *self.before, *([] if self.node_file else [node]), *self.after]),
            "gres.conf": "\n".join([*map(line_text, self.gpus), *self.others])}
        files |= self.files
        if self.node_file:
            files[self.node_file] = node
        return {name: text + "\n" for name, text in files.items() if text is not None}


def line_text(line: Line) -> str:
    return " ".join(f"{key}={value}" for key, value in line.items() if value is not None)


def sound_pair(hardware: Hardware, dice: random.Random) -> Pair:
    pair = Pair(hardware, node={"Sockets": 2, "CoresPerSocket": 4, "ThreadsPerCore": hardware.threads})
    typed, placed, linked = (dice.random() < 0.5 for _ in range(3))
    types = [gpu.model.split()[1].split("-")[0].lower() for gpu in hardware.gpus]
    pair.node["Gres"] = (",".join(f"gpu:{name}:{types.count(name)}" for name in dict.fromkeys(types)) if typed
                         else f"gpu:{len(types)}")
    start: Line = {"NodeName": dice.choice([None, "n1", "n[1-3]"]), "Name": "gpu"}
    pair.gpus = [start | {"Type": name if typed else None, "File": gpu.file, "Cores": gpu.cores if placed else None,
                          "Links": hardware.links(gpu) if linked else None} for gpu, name in zip(hardware.gpus, types)]
    if len(set(types)) == 1 and dice.random() < 0.3:
        pair.gpus = [start | {"Type": types[0] if typed else None, "File": f"/dev/nvidia[0-{len(types) - 1}]"}]
    return pair


Change = Callable[[Pair, random.Random], object]


def on_node(*choices: Line) -> Change:
    return lambda pair, dice: pair.node.update(dice.choice(choices))


def on_one_gpu(*choices: Line) -> Change:
    return lambda pair, dice: pair.gpus and dice.choice(pair.gpus).update(dice.choice(choices))


def on_all_gpus(*choices: Line) -> Change:
    def change(pair: Pair, dice: random.Random) -> None:
        settings = dice.choice(choices)
        for line in pair.gpus:
            line.update(settings)
    return change


def each(key: str, *values: object) -> list[Line]:
    return [{key: value} for value in values]


def added(part: str, *choices: str) -> Change:
    return lambda pair, dice: getattr(pair, part).append(dice.choice(choices))


def resource(*choices: list[str]) -> Change:
    return lambda pair, dice: pair.add_resource(*dice.choice(choices))


def short_of_hardware(pair: Pair, dice: random.Random) -> None:
    on_node(*each("RealMemory", 500, 99999999), *each("TmpDisk", 1, 4000000000), *each("Sockets", 3))(pair, dice)
    pair.top.update(dice.choice([{}, {}, {"SlurmdParameters": "config_overrides"}]))


def autodetect(pair: Pair, dice: random.Random) -> None:
    """fake_gpus.conf is Slurm's own stand-in for NVML. It takes a core's number for its CPU's, so it needs one thread.
    From 24.11 "nvidia" reads the made-up driver files."""
    hardware = pair.hardware
    if "gres.conf" in pair.files or any("AutoDetect" in line for line in pair.others):
        return
    method = dice.choice(["nvidia", "off", *(["nvml"] * 4 if hardware.threads == 1 else [])])
    pair.others.append(dice.choice(["", "NodeName=n1 "]) + f"AutoDetect={method}")
    if method == "nvml":
        pair.files["fake_gpus.conf"] = "\n".join(
            f"{gpu.name}|8|{gpu.cores}|{hardware.links(gpu)}|{gpu.file}" for gpu in hardware.gpus)
    pair.gpus = dice.choice([[], [], pair.gpus, pair.gpus[:1]])


def replace_gres_conf(pair: Pair, dice: random.Random) -> None:
    pair.files["gres.conf"] = dice.choice([None, "", "Name=gpu", "Name=gpu\nName=gpu"])
    pair.files["fake_gpus.conf"] = None


def repeat_a_line(pair: Pair, dice: random.Random) -> None:
    if pair.gpus:
        pair.gpus.insert(dice.choice([0, len(pair.gpus)]), dict(dice.choice(pair.gpus)))


def nested_include(pair: Pair, dice: random.Random) -> None:
    pair.after.append("Include parts/all.conf")
    pair.node_file = "parts/nodes.conf"
    pair.files["parts/all.conf"] = "Include " + dice.choice(["nodes.conf", "parts/nodes.conf"])


def respell_types(pair: Pair, dice: random.Random) -> None:
    pair.node["Gres"] = str(pair.node.get("Gres")).replace("a100", "A100").replace("t4", "T4")


NO_SHAPE: Line = {"Sockets": None, "CoresPerSocket": None, "ThreadsPerCore": None}
CPU_CHANGES: list[Change] = [
    on_node(*each("CPUs", 2, 7, 8, 16, 17, 0), *each("Procs", 8, 32), *each("ThreadsPerCore", 1, 2, 4),
            *each("CoresPerSocket", 2, 5, "010", "0x4"), {"Sockets": 4, "CoresPerSocket": 2}, {"Sockets": 1},
            {"Sockets": 1, "CoresPerSocket": 8}, {"Boards": 2, "SocketsPerBoard": 1}, {"Boards": 3, "Sockets": None},
            {"Sockets": None, "CPUs": 19}, {"CoresPerSocket": 8, "CPUs": 2}),
    on_node(NO_SHAPE, *(NO_SHAPE | cpus for cpus in each("CPUs", 4, 8, 16, 20))),
    short_of_hardware]
OTHER_CHANGES: list[Change] = [
    autodetect, autodetect, nested_include, respell_types,
    on_node(*each("Gres", None, "gpu", "gpu:0", "gpu:1", "gpu:2", "gpu:5", "gpu:2x", "GPU:9", "gpu:no_consume:2",
                  "gpu:2(S:0-1)", "fpga:3")),
    on_node(*each("Gres", "gpu:a100", "gpu:a100:1", "gpu:a100:2", "gpu:t4:1", "gpu:t4:2", "gpu:h100:1",
                  "gpu:t4:1,gpu:1", "gpu:a100:1,gpu:a100:1", "gpu:h100:0,gpu:t4:1", "gpu:t4(x):1")),
    on_node(*each("State", "UNKNOWN", "idle", "UP"), *each("Weight", 5, "1k", "heavy"), *each("RealMemory", "1G", "1k"),
            *each("Memory", 5), *each("Features", "a,b"), *each("RestrictedCoresPerGPU", 0), *each("CoreSpecCount", 0)),
    added("before", "NodeName=DEFAULT RealMemory=99999999", "NodeName=DEFAULT Weight=2 \\\n State=UNKNOWN",
          "NodeName=DEFAULT NodeAddr=127.0.0.1", "Gres=gpu:1", "KillWait=5 WaitTime=0", "Include conf.d/*.conf"),
    added("after", "NodeName=DEFAULT RealMemory=99999999", "NodeName=n[1-2] NodeAddr=127.0.0.[2-3]",
          "NodeName=m[1-3] NodeAddr=127.0.0.[2-3]", "NodeName=m[1-2] NodeAddr=127.0.0.[2-3] CPUs=999",
          "NodeName=m1 NodeAddr=127.0.0.2 Cpu=4", "NodeName=m1 NodeAddr=127.0.0.2 Gres=gpu:a:1,gpu:1"),
    lambda pair, dice: pair.top.update(GresTypes=dice.choice(["nic", "gpu,nic", "gpu,shard", "mps,gpu", "shard"])),
    lambda pair, dice: dice.choice([pair.top, pair.node]).pop(dice.choice(["GresTypes", "Gres"]), None),
    replace_gres_conf,
    lambda pair, dice: pair.top.update(SelectType="select/linear"),
    lambda pair, dice: pair.gpus and pair.gpus.pop(dice.randrange(len(pair.gpus))),
    repeat_a_line,
    on_one_gpu(*each("File", None, "/dev/nvidia9", "/dev/nvidia0", "/dev/nvidia[0-1]", "/dev/spare0", "/dev/absent")),
    on_one_gpu({"File": None, "Files": "/dev/spare1"}, {"File": None, "MultipleFiles": "/dev/spare[0-1]"},
               {"File": None, "MultipleFiles": "/dev/spare0"}, {"MultipleFiles": "/dev/spare[0-1]"},
               {"File": None, "MultipleFiles": "/dev/spare0,/dev/absent"}),
    on_one_gpu(*each("Count", 0, 1, 2, 4, "many"), *each("Type", None, "t4", "a100", "h100")),
    on_one_gpu(*each("Cores", None, "0", "0-3", "4-7", "0-7", "2-5", "0-3,8-11", "0-99", "x", "[0-3]")),
    on_one_gpu(*({"Cores": None} | cpus for cpus in each("CPUs", "0-3", "0-1", "0-3,8-11", "0-15"))),
    on_one_gpu(*each("Links", "-1", "-1,0", "0,0,0,0", "-1,0,0,0,0", "0,0,0,0,0,-1", "-1,x"), {"Link": "0,0,0,0,-1"}),
    on_one_gpu(*each("Flags", "nvidia_gpu_env", "amd_gpu_env", "no_gpu_env", "CountOnly", "no_gpu_env,opencl_env")),
    on_one_gpu(*each("NodeName", "n2", "n1"), *each("Name", "GPU", "gpus"), {"Core": 0}, {"AutoDetect": "off"}),
    on_all_gpus(*each("Flags", "nvidia_gpu_env", "no_gpu_env", "CountOnly", "amd_gpu_env,nvidia_gpu_env")),
    on_all_gpus(*each("File", None), *each("Type", None, "a100", "T4"), *each("Cores", "0-7", "0-3", "1")),
    added("others", "Name=gpu", "NodeName=n2 Name=gpu File=/dev/absent", "NodeName=n2 Name=gpu Fiel=/dev/nvidia0",
          "Name=fpga File=/dev/absent", "Name=fpga Count=2", "File=/dev/nvidia0", "Type=t4 Name=gpu", "NodeName=n1",
          "AutoDetect=off Name=fpga"),
    resource(["shard:8"], ["shard:8", "Name=shard Count=8"], ["shard:8", "Name=shard Count=4"], ["mps:200"],
             ["mps:200", "Name=mps Count=200 File=/dev/nvidia[0-1]"],
             ["mps:100", "Name=mps Count=100 File=/dev/spare0"],
             ["shard:3", "Name=shard Count=3 File=/dev/nvidia[0-1]"],
             ["shard:4", "Name=shard Count=2 File=/dev/nvidia0", "Name=shard Count=2 File=/dev/nvidia1"]),
    resource(["bandwidth:4G"],
             ["bandwidth:lustre:no_consume:4G", "Name=bandwidth Type=lustre Count=2G Flags=CountOnly"],
             ["bandwidth:2", "Name=bandwidth Count=1", "Name=bandwidth Count=1"],
             ["nic:2", "Name=nic File=/dev/spare0"],
             ["nic:2", "Name=nic File=/dev/spare[0-1] Cores=0-1"], ["nic:1", "Name=nic File=/dev/absent"],
             ["nic:2", "Name=nic File=/dev/spare0", "Name=nic File=/dev/spare0"],
             ["fpga:2", "Name=fpga File=/dev/spare0", "Name=fpga File=/dev/spare0"],
             ["fpga:2", "Name=fpga File=/dev/spare0", "Name=fpga Count=1"])]


def generate_pair(seed: int) -> tuple[str, dict[str, str]]:
    """The hardware's name and the files. Consecutive seeds go through every kind of change."""
    dice = random.Random(seed)
    name = dice.choice(list(HARDWARE))
    pair = sound_pair(HARDWARE[name], dice)
    kinds = CPU_CHANGES + OTHER_CHANGES
    changes = [kinds[seed % len(kinds)], *dice.sample(kinds, dice.choice([0, 0, 0, 0, 1, 1, 2]))]
    if autodetect in changes:  # fake_gpus.conf is right only for the true shape
        changes = [change for change in changes if change not in CPU_CHANGES]
    for change in changes:
        change(pair, dice)
    return name, pair.texts()
