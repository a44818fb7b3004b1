"""Send a sweep's unfinished runs to a Slurm cluster, through submitit."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_type_hints

from rpmlib import workspace
from rpmlib.config import as_it_reads, as_mapping, convert
from rpmlib.experiments.task import Task
from rpmlib.experiments.workers import report, trouble_in

# sbatch refuses gpus_per_task without a number of tasks.
_DEFAULTS = {"cluster": "slurm", "name": "rpmlib", "timeout_min": 240, "tasks_per_node": 1}
_GPU_COUNTS = ("gpus", "gpus_per_node", "gpus_per_task", "gpus_per_socket", "num_gpus")
_PROCESS_COUNTS = ("nodes", "tasks_per_node", "ntasks_per_node", "ntasks")


def cluster_options(slurm: Any) -> dict[str, Any] | None:
    """Return submitit's parameters, or None for a sweep that stays on this machine."""
    if slurm is None:
        return None
    try:
        from submitit import AutoExecutor
        from submitit.slurm.slurm import _make_sbatch_string
    except ImportError:
        raise ValueError("slurm needs submitit: pip install submitit") from None
    types = get_type_hints(_make_sbatch_string) | AutoExecutor._typed_parameters()
    given = {
        name: _typed(name, value, types.get(name.removeprefix("slurm_")))
        for name, value in as_mapping(slurm, "slurm").items()
        if as_it_reads(value) is not None
    }
    flags = _flags(given)
    for name in _PROCESS_COUNTS:
        if str(flags.get(name, 1)) != "1":
            raise ValueError(f"slurm {name} is {flags[name]}, but a run is one task on one node")
    # sbatch refuses the two together.
    return _DEFAULTS | ({} if "cpus_per_gpu" in flags else {"cpus_per_task": 4}) | given


def _typed(name: str, value: Any, annotation: Any) -> Any:
    """Give a parameter the type that submitit declares for it."""
    what, read = f"slurm {name}", as_it_reads(value)
    if name.endswith("additional_parameters"):
        flags = {key: _flag(item) for key, item in as_mapping(value, what).items()}
        return {key: item for key, item in flags.items() if item is not None}
    if name.endswith("exclusive"):
        return _flag(value)
    if annotation in (str, str | None):
        return str(value)
    if name.endswith(("setup", "teardown", "srun_args")):
        return [str(item) for item in (value if isinstance(value, list) else [value])]
    if name.startswith("slurm_gpus") and re.fullmatch(r"[\w.-]+:\d+", str(value)):  # as in a100:2
        return str(value)
    return read if annotation is None else convert(read, annotation, what)


def _flag(value: Any) -> str | bool | None:
    """sbatch has no way to write a switch that is off."""
    read = as_it_reads(value)
    return read or None if isinstance(read, bool | None) else str(value)


def _flags(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options under one spelling each, as submitit lets one override another."""
    flags = {name.removeprefix("slurm_"): options[name] for name in sorted(options, key=len)}
    return flags | {
        k.replace("-", "_"): v for k, v in flags.get("additional_parameters", {}).items()
    }


def asks_for_gpus(options: Mapping[str, Any]) -> bool:
    flags = _flags(options)
    wanted = [str(flags[name]) for name in _GPU_COUNTS if name in flags]
    resources = ",".join(flags.get(name, "") for name in ("gres", "tres_per_task")).split(",")
    wanted += [item for item in resources if re.match(r"(gres[/:])?(gpu|shard|mps)\b", item)]
    return any(re.split("[:=]", item)[-1] != "0" for item in wanted)


def run_on_cluster(
    tasks: Sequence[Task], options: dict[str, Any], workers: int | None, minutes: float | None
) -> dict[str, str]:
    """Submit one job array, and wait for it. Return the cause of each failure."""
    import submitit

    if not tasks:
        return {}
    for task in tasks:
        task.status_file.unlink(missing_ok=True)
    options = dict(options)
    folder = workspace.runs_folder() / "logs" / "submitit"
    try:
        executor = submitit.AutoExecutor(folder, options.pop("cluster"))
        executor.update_parameters(**{"slurm_array_parallelism": workers} | options)
        with executor.batch():
            jobs = [executor.submit(task, minutes) for task in tasks]
    except (AssertionError, NameError, RuntimeError) as error:  # how submitit refuses
        raise ValueError(f"slurm: {error}") from None
    print(f"Submitted {len(jobs)} jobs, from {jobs[0].job_id}. They go on if this command stops.")
    failures: dict[str, str] = {}
    for job in submitit.helpers.as_completed(jobs, poll_frequency=1):
        task = tasks[jobs.index(job)]
        failures |= report(task, _trouble(task, job))
    return failures


def _trouble(task: Task, job: Any) -> str | None:
    """The node's word comes first: submitit's `state` can be ten minutes old."""
    if task.status_file.exists():
        return trouble_in(int(task.status_file.read_text()))
    stopped = job.state.startswith(("CANCELLED", "TIMEOUT"))
    return None if stopped else f"job {job.job_id} {job.state}, see {job.paths.stderr}"
