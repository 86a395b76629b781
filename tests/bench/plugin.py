"""What the plugin costs an srun that does not use it."""

from .harness import Bench, seconds

BATCH = 25


def run(bench: Bench) -> None:
    lab = bench.lab("namespaces", 2)

    def srun_ms(plugstack: str, command: str, count: int) -> float:
        lab.set_plugstack(plugstack)
        loop = f"for i in $(seq {count}); do {command}; done"
        return 1000 * seconds(lambda: lab.run(loop, check=True)) / count

    # --version loads and starts the plugins, without a job's far larger and noisier costs.
    for command, count, pairs in (("srun --version", BATCH, 20), ("srun -N1 true", 1, 200)):
        bench.difference(f"the plugin in `{command}`", lambda: srun_ms(lab.default_plugstack, command, count),
                         lambda: srun_ms("", command, count), "ms", pairs, at_most=2)
