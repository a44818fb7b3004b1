"""Work down params/gpu_list.yaml for some minutes. The same command continues.

python -m benchmarks.gpu_list --minutes 8
python -m benchmarks.gpu_list --rehearse      # at the smoke preset, on whatever is here
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import rpmlib
from benchmarks.timing import seconds
from rpmlib import workspace
from rpmlib.config import as_mapping, check_names, read_yaml
from rpmlib.experiments.timing import StepRunner
from rpmlib.training.hardware import environment
from rpmlib.training.writer import write_json

NO_DROPOUT = {"dropout": 0, "channel_dropout": 0, "drop_path": 0}
SIZES = ("steps", "epochs", "per_layout", "batch_size")  # a rehearsal has the smoke preset's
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


def agrees(found: dict[str, Any]) -> bool:
    return bool(found["gradient_cosine"] >= LEAST_COSINE and found["loss_gap"] <= MOST_LOSS_GAP)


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
    if not agrees(found):
        raise RuntimeError(f"the fast path disagrees with the plain one: {found}")
    plain, tuned = (throughput(flag, 2 if rehearse else 20, **where) for flag in (True, False))
    found |= {"plain_puzzles_a_second": plain, "tuned_puzzles_a_second": tuned}
    if not rehearse:  # compiling is a user's choice, so a fault here stops nothing
        compiled = agreement(**where, options=NO_DROPOUT, compile=True)
        rate = throughput(False, 20, **where, compile=True)
        found["compiled"] = compiled | {"agrees": agrees(compiled), "puzzles_a_second": rate}
    return found | {"ratio": tuned / plain}


def entries(file: Path | None = None) -> dict[str, dict[str, Any]]:
    content = read_yaml(file or workspace.shipped("params/gpu_list.yaml"))
    return {name: as_mapping(section, name) for name, section in content.items()}


def sweep_of(name: str, entry: dict[str, Any]) -> rpmlib.Sweep:
    keys = {key: value for key, value in entry.items() if key not in ("sweep", "workers", "audit")}
    sweep = rpmlib.Sweep(entry.get("sweep"), **keys)
    sweep.name = name
    return sweep


def work(
    out: Path, minutes: float, rehearse: bool, file: Path | None = None, only: Sequence[str] = ()
) -> bool:
    """Return whether the list is done. A run is done once its results are in `out`."""
    deadline, listed = time.monotonic() + 60 * minutes, entries(file)
    check_names(only, ["speed", *listed], "entry")
    wanted = only or ["speed", *listed]
    if "speed" in wanted and not (out / "speed.json").exists():
        found = speed(rehearse)
        out.mkdir(parents=True, exist_ok=True)
        write_json(out / "speed.json", found)
        print(found)
    where = {"preset": "smoke", "seeds": 0} if rehearse else {"device": "cuda"}
    for name, entry in listed.items():
        if rehearse:
            entry = {key: value for key, value in entry.items() if key not in SIZES}
        if name in wanted:
            left = max(deadline - time.monotonic(), 1e-6) / 60
            results = sweep_of(name, entry | where).run(entry.get("workers"), left, save=out)
            if results.failures:
                raise RuntimeError(f"{name} has failed runs: {', '.join(results.failures)}")
            if results.unfinished:
                return False
            if entry.get("audit"):
                audit(results, out / f"{name}_audit.csv", count=2 if rehearse else 200)
    return True


def audit(results: rpmlib.Results, file: Path, count: int) -> None:
    """Audit the runs while their weights are at hand, since `out` keeps none."""
    if not file.exists():
        runs = [run for own in results.rows.values() for run in own]
        tables = [rpmlib.Audit(run, count).contexts().assign(run=run.title) for run in runs]
        pd.concat(tables).to_csv(file, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=8, help="pause after this long")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--out", type=Path, help="outputs/reference/gpu, or outputs/rehearsal")
    parser.add_argument("--list", type=Path, help="a file in place of params/gpu_list.yaml")
    parser.add_argument("--only", nargs="+", default=(), help="some of its entries, or speed")
    arguments = parser.parse_args()
    out = arguments.out or workspace.root() / (
        "outputs/rehearsal" if arguments.rehearse else "outputs/reference/gpu"
    )
    done = work(out, arguments.minutes, arguments.rehearse, arguments.list, arguments.only)
    print(f"The list is {'done' if done else 'paused'}. Its results are in {workspace.shown(out)}")


if __name__ == "__main__":
    main()
