"""Sweeps on Slurm, with scripts in the place of its commands."""

import os
import signal
import subprocess
import sys

import pytest
import submitit
from helpers import ROOT, wait_until

import rpmlib
from rpmlib.experiments import cluster
from rpmlib.experiments.launcher import Launcher
from rpmlib.experiments.task import Task

pytestmark = pytest.mark.slow
# Stands for `python -m rpmlib train`, which takes seconds to start.
RUN = """
import os, signal, sys
def note(word):
    with open("events", "a") as file:
        print(word, file=file)
if sys.argv[1] != "wait":
    sys.exit(int(sys.argv[1]))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
note("started")
signal.sigtimedwait([signal.SIGTERM], 280)
note("saved")
sys.exit(143)
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Return a function that writes one of Slurm's commands. By default nothing ever starts."""

    def command(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(submitit.SlurmJob, "watcher", type(submitit.SlurmJob.watcher)())
    command("srun", "")
    command("sbatch", f'cp "$1" "{tmp_path}/script"; echo job 7')
    command("sacct", "printf 'JobID|State\\n7|CANCELLED by 0\\n7_[0-8]|CANCELLED by 0\\n'")
    return command


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Return a function that submits one stand-in run, and returns the failures."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path}/run.py" "$3"')
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "run.py").write_text(RUN)

    def submit(argument, slurm="{}", minutes=None):
        task = Task("a", [argument], tmp_path / "runs" / "a", 0)
        return cluster.run_on_cluster([task], cluster.cluster_options(slurm), None, minutes)

    return submit


@pytest.fixture
def node(tmp_path):
    """Return a function that starts job 7 as Slurm would, with the stand-in for its run."""
    code = (
        f"import sys; sys.executable = '{tmp_path}/python'; "
        f"from submitit.core.submission import process_job as p; p('{tmp_path}/runs/logs/submitit')"
    )
    job = {"SLURM_JOB_ID": "7", "SUBMITIT_EXECUTOR": "slurm", "PYTHONPATH": str(ROOT)}
    return lambda: subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | job, start_new_session=True
    )


def test_slurm_gets_one_array_of_gpu_runs_from_a_machine_without_one(command, tmp_path):
    slurm = {"gpus_per_node": 1, "slurm_partition": "short"}
    sweep = rpmlib.Sweep("table2", preset="smoke", device="auto")
    with pytest.raises(ValueError, match="gpus_per_nod"):
        sweep.run(slurm={"gpus_per_nod": 1})
    assert len(sweep.run(workers=4, slurm=slurm).unfinished) == 9
    script = (tmp_path / "script").read_text()
    assert all(f"--{x}" in script for x in ("array=0-8%4", "gpus-per-node=1", "partition=short"))
    job = sweep.jobs("cuda")["1 stage"][0]
    assert (job.settings.device, "--device=cuda" in job.arguments()) == ("cuda", True)


@pytest.mark.parametrize(
    ("slurm", "device"),
    [
        ("{gpus_per_node: 1}", "cuda"),
        ("{slurm_gpus_per_node: 'a100:1'}", "cuda"),
        ("{gpus_per_task: 1}", "cuda"),
        ("{slurm_gpus_per_task: 2}", "cuda"),
        ("{slurm_gres: gpu}", "cuda"),
        ("{slurm_gres: 'tmp:10G,gpu:v100:1'}", "cuda"),
        ("{slurm_additional_parameters: {gpus-per-task: 1}}", "cuda"),
        ("{slurm_additional_parameters: {gpus: 1}}", "cuda"),
        ("{slurm_gres: 'gpu:0'}", "cpu"),
        ("{slurm_gres: 'gpumem:10G', slurm_partition: gpu}", "cpu"),
        ("{gpus_per_node: 1, slurm_gpus_per_node: 0}", "cpu"),
    ],
)
def test_every_way_to_ask_for_a_gpu_trains_on_it(slurm, device):
    assert Launcher(None, None, slurm, None).device == device


def test_parameters_reach_sbatch_in_their_types(command, submit, tmp_path):
    slurm = """
        name: 123
        slurm_partition: 007
        slurm_time: 30
        slurm_mem: 16000
        slurm_qos: none
        slurm_array_parallelism: 3
        slurm_use_srun: no
        slurm_exclusive: false
        slurm_gpus_per_task: 1
        slurm_cpus_per_gpu: 2
        slurm_setup: module load cuda
        slurm_teardown: [echo 1, true]
        slurm_additional_parameters: {requeue: true, contiguous: no, reservation: 010}
    """
    options = cluster.cluster_options(slurm)
    assert (options["slurm_time"], options["slurm_array_parallelism"]) == (30, 3)
    submit("0", slurm)
    script = (tmp_path / "script").read_text()
    flags = "job-name=123 partition=007 time=30 mem=16000 requeue reservation=010 ntasks-per-node=1"
    lines = [f"#SBATCH --{flag}" for flag in flags.split()] + ["module load cuda", "true"]
    assert set(lines) <= set(script.splitlines())
    absent = ("srun --", "--exclusive", "--contiguous", "--qos", "--cpus-per-task")
    assert [word for word in absent if word in script] == []


@pytest.mark.parametrize(
    ("slurm", "message"),
    [
        ("{slurm_time: '2:00:00'}", "slurm_time is '2:00:00'.*integer"),
        ("{slurm_use_srun: maybe}", "slurm_use_srun is 'maybe'"),
        ("{nodes: 2}", "one task on one node"),
    ],
)
def test_bad_parameters_are_refused(slurm, message):
    with pytest.raises(ValueError, match=message):
        cluster.cluster_options(slurm)


@pytest.mark.parametrize(("status", "failed"), [("0", []), ("1", ["a"])])
def test_the_node_says_how_a_run_ended_while_sacct_lags(
    command, submit, node, monkeypatch, capsys, status, failed
):
    command("sacct", "printf 'JobID|State\\n7|RUNNING\\n'")
    wait = submitit.helpers.as_completed

    def run_and_wait(jobs, **more):
        node().wait()
        return wait(jobs, **more)

    monkeypatch.setattr(submitit.helpers, "as_completed", run_and_wait)
    assert list(submit(status, minutes=1)) == failed
    assert ("a: paused" in capsys.readouterr().out) == (not failed)


def test_a_job_that_slurm_killed_has_failed(command, submit):
    command("sacct", "printf 'JobID|State\\n7|OUT_OF_MEMORY\\n'")
    assert "job 7 OUT_OF_MEMORY" in submit("0")["a"]


def test_a_preempted_job_saves_and_is_queued_again(command, submit, node, tmp_path):
    command("scontrol", f'echo "$@" > "{tmp_path}/asked"')
    submit("wait")
    (events := tmp_path / "events").touch()
    with node() as job:
        wait_until(lambda: events.read_text() or job.poll() is not None)
        os.killpg(job.pid, signal.SIGTERM)
        wait_until(lambda: events.read_text().count("started") == 2 or job.poll() is not None)
        assert not (tmp_path / "asked").exists()  # scancel sends the same signal
        job.send_signal(signal.SIGUSR2)
    assert events.read_text().split() == ["started", "saved"] * 2
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    assert not list(tmp_path.rglob("*result.pkl"))  # by which submitit takes a job for done
