"""`rdma-probe watch` with bad input, and with a Slurm that fails. Slurm's commands are scripts here."""

import os
import subprocess
import time

import pytest

RUNNING = f"echo '7|7|{os.getuid()}|ann|RUNNING|n[1-2]|None'"


@pytest.fixture
def watch(build_dir, tmp_path):
    def run(*arguments, status, config="", **scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "rdma-probe.toml").write_text(config)
        done = subprocess.run([build_dir / "bin/rdma-probe", "watch", *arguments], text=True, capture_output=True,
                              env={"PATH": tmp_path, "RDMA_PROBE_CONFIG": tmp_path / "rdma-probe.toml"}, timeout=60)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        return done.stderr
    return run


@pytest.mark.parametrize("arguments, expected", [
    ([], "name the job with --job ID"),
    (["--job=train"], "'train' is not a job's ID; write it as squeue does"),
    (["--job=0"], "is not a job's ID"),
    (["--job=7,8"], "is not a job's ID"),
    (["--job=7.0"], "is not a job's ID"),
    (["--job=7_"], "is not a job's ID"),
    (["--job=7", "--interval=soon"], "'soon' is not a duration; write seconds"),
    (["--job=7", "--interval=0"], "--interval must be from 100ms to 24h"),
    (["--job=7", "--timeout=25h"], "--timeout must be from 100ms to 24h"),
    (["--job=7", "--top=0"], "--top must be a whole number above 0"),
    (["--job=7", "--dev=mlx5_0:first"], "mlx5_0:first"),
    (["--job=7", "--duration=3s"], "--interval"),
])
def test_bad_input_is_refused_before_slurm_is_asked(watch, arguments, expected):
    assert expected in watch(*arguments, status=2)


def test_a_bad_threshold_is_refused_before_slurm_is_asked(watch):
    assert "excess_factor" in watch("--job=7", config="[judge]\nexcess_factor = 0\n", status=2)


@pytest.mark.parametrize("scripts, expected", [
    ({}, "cannot start squeue"),
    ({"squeue": "echo Unable to contact slurm controller >&2; exit 1"}, "Unable to contact slurm controller"),
    ({"squeue": RUNNING}, "cannot start srun"),
    ({"squeue": RUNNING, "srun": "echo srun: error: Step limit reached >&2; exit 1"}, "Step limit reached"),
])
def test_what_slurm_says_is_passed_on(watch, scripts, expected):
    assert expected in watch("--job=7", status=3, **scripts)


def test_an_srun_that_hangs_is_given_up_on(watch):
    began = time.monotonic()
    text = watch("--job=7", "--timeout=200ms", status=3, squeue=RUNNING, srun="exec /bin/sleep 60")
    assert "no answer within 200 ms" in text and "raise --timeout" in text
    assert time.monotonic() - began < 10
