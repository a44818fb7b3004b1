"""Work down params/gpu_list.yaml for some minutes. The same command continues.

python -m benchmarks.gpu_list --minutes 8
python -m benchmarks.gpu_list --rehearse      # at the smoke preset, on whatever is here
"""

import argparse
import time
from pathlib import Path
from typing import Any

import torch

import rpmlib
from benchmarks.timing import seconds
from rpmlib import workspace
from rpmlib.config import as_mapping, read_yaml
from rpmlib.experiments.timing import StepRunner
from rpmlib.training import runs
from rpmlib.training.hardware import environment
from rpmlib.training.writer import copy_results, write_json

NO_DROPOUT = {"dropout": 0, "channel_dropout": 0, "drop_path": 0}
LEAST_COSINE, MOST_LOSS_GAP = 0.9, 0.02  # bf16 keeps 8 bits: it agrees roughly, never exactly


def agreement(**parameters: Any) -> dict[str, float]:
    """Compare the loss and gradient of the fast path with the plain one's, on one batch."""
    losses, gradients = [], []
    for plain in (True, False):
        runner = StepRunner(plain, **parameters)
        losses.append(float(runner.gradients(runner.batch)[0]))
        gradients.append(
            torch.cat([p.grad.flatten() for p in runner.trainer.objective.parameters()]).double()
        )
    return {
        "loss_gap": abs(losses[1] / losses[0] - 1),
        "gradient_cosine": float(torch.cosine_similarity(*gradients, dim=0)),
    }


def throughput(plain: bool, steps: int, **parameters: Any) -> float:
    """Return puzzles a second, fetching batches included."""
    runner = StepRunner(plain, **parameters)

    def some_steps() -> None:
        for step in range(steps):
            metrics = runner.step(runner.batches.get(step), runner.settings.lr / 10)
        metrics.tolist()  # waits for the device

    return steps * runner.settings.batch_size / seconds(some_steps, 3)


def speed(rehearse: bool) -> dict[str, Any]:
    where = {"preset": "smoke"} if rehearse else {"preset": "paper", "device": "cuda"}
    runner = StepRunner(**where)
    found = {
        "preset": where["preset"],
        "environment": environment(runner.device, runner.trainer.bf16),
    }
    found |= agreement(**where, options=NO_DROPOUT)
    if found["gradient_cosine"] < LEAST_COSINE or found["loss_gap"] > MOST_LOSS_GAP:
        raise RuntimeError(f"the fast path disagrees with the plain one: {found}")
    plain, tuned = (throughput(flag, 2 if rehearse else 20, **where) for flag in (True, False))
    return found | {
        "plain_puzzles_a_second": plain,
        "tuned_puzzles_a_second": tuned,
        "ratio": tuned / plain,
    }


def work(out: Path, minutes: float, rehearse: bool, file: Path | None = None) -> bool:
    """Return whether the list is done. An item is done once its results are in `out`."""
    deadline = time.monotonic() + 60 * minutes
    if not (out / "speed.json").exists():
        found = speed(rehearse)
        out.mkdir(parents=True, exist_ok=True)
        write_json(out / "speed.json", found)
        print(found)
    where = {"preset": "smoke"} if rehearse else {"device": "cuda"}
    for name, section in read_yaml(file or workspace.shipped("params/gpu_list.yaml")).items():
        if (out / name / runs.METRICS).exists():
            continue
        print(f"--- {name}")
        entry, left = as_mapping(section, name) | where, max(deadline - time.monotonic(), 1e-6) / 60
        if "sweep" in entry:
            sweep = rpmlib.Sweep(entry.pop("sweep"), **entry | ({"seeds": 0} if rehearse else {}))
            results = sweep.run(minutes=left, save=out / "sweeps")
            if results.failures:
                raise RuntimeError(f"{name} has failed runs: {', '.join(results.failures)}")
            if results.unfinished:
                return False
        elif (run := rpmlib.train(**entry, minutes=left)).finished:
            copy_results(run, out / name)
        else:
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=8, help="pause after this long")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--out", type=Path, help="outputs/reference/gpu, or outputs/rehearsal")
    parser.add_argument("--list", type=Path, help="a file in place of params/gpu_list.yaml")
    arguments = parser.parse_args()
    out = arguments.out or workspace.root() / (
        "outputs/rehearsal" if arguments.rehearse else "outputs/reference/gpu"
    )
    done = work(out, arguments.minutes, arguments.rehearse, arguments.list)
    print(f"The list is {'done' if done else 'paused'}. Its results are in {workspace.shown(out)}")


if __name__ == "__main__":
    main()
