"""What the plugin costs an srun that does not use it."""

from .harness import Bench, seconds

BATCH = 10


def run(bench: Bench) -> None:
    lab = bench.lab("namespaces", 2)
    job = lab.run("salloc --no-shell -N1 2>&1", check=True).stdout.split("allocation ")[1].split()[0]

    def srun_ms(plugstack: str, command: str) -> float:
        lab.set_plugstack(plugstack)
        loop = f"for i in $(seq {BATCH}); do {command}; done"
        return 1000 * seconds(lambda: lab.run(loop, env={"SLURM_JOB_ID": job}, check=True)) / BATCH

    # --version loads and starts the plugins, without a step's far larger and noisier costs.
    for command in ("srun --version", "srun true"):
        bench.difference(f"the plugin in `{command}`", lambda: srun_ms(lab.default_plugstack, command),
                         lambda: srun_ms("", command), "ms", 30, at_most=2)
