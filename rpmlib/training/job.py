"""Start a run: take its folder, gather its processes, and hand over to the loop."""

import json
from contextlib import ExitStack
from typing import Any

import torch

from rpmlib import workspace
from rpmlib.config import IN_MEMORY
from rpmlib.training import distributed
from rpmlib.training.distributed import say
from rpmlib.training.loop import fit
from rpmlib.training.runs import SEEN, Run
from rpmlib.training.signals import deferred_stop
from rpmlib.training.spec import RunSpec
from rpmlib.training.writer import check_folder, locked, write_tensors


def train(**parameters: Any) -> Run:
    """Train and test a model, continue a paused run, or return a finished one.

    `python -m rpmlib train --help` explains the parameters, as does docs/training.md.
    """
    return Job(**parameters).run()


class Job(RunSpec):
    """A run that is ready to start. Building one checks everything and writes no run folder."""

    @property
    def objects(self) -> list[str]:
        """The parameters that were given as objects, which another process cannot be told."""
        names = ("model", "dataset", "augment")
        return [k for k in names if (getattr(self.settings, k) or "").startswith(IN_MEMORY)]

    def arguments(self) -> list[str]:
        """Return the arguments with which `python -m rpmlib` does this job."""
        settings = self.settings
        if self.objects:
            raise ValueError(
                f"{self.objects[0]} is an object of this process. To use several devices or a "
                "cluster, keep it in a file"
            )
        self._check_code()
        resolved = ("model", "dataset", "preset", "layouts", "init", "freeze", "augment")
        given = self.given | {name: getattr(settings, name) for name in resolved}
        given |= {"run_dir": self.folder, "options": json.dumps(settings.options)}
        return ["train", *(f"--{name}={value}" for name, value in given.items())]

    def run(self) -> Run:
        devices = self.settings.devices
        if check_folder(self.folder, self.record):
            say(f"This run has already finished: {workspace.shown(self.folder)}")
            say(_outcome(Run(self.folder)))
        elif devices > 1 and distributed.launched_size() is None:
            distributed.launch(devices, self.arguments())
        else:
            self._train()
        return Run(self.folder)

    def _train(self) -> None:
        if self.code.object_digest:  # its global variables may have changed since
            self._check_code()
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng([self.device] * (self.device.type == "cuda")))
            stack.enter_context(torch.enable_grad())
            world = stack.enter_context(distributed.joined(self.settings.devices, self.device))
            if world.rank == 0:
                stack.enter_context(locked(self.folder, self.record, self.code.sources))
                if not (self.folder / SEEN).exists() and (seen := self.seen_questions()):
                    write_tensors(self.folder / SEEN, seen)
            # Asked again under the lock: another process may have finished it meanwhile.
            if world.broadcast(world.rank == 0 and Run(self.folder).finished):
                return
            with deferred_stop() as stop:
                fit(self, world, stop)
                if world.rank == 0:
                    stop.outcome = _outcome(Run(self.folder))
                    if not stop.interrupted:
                        say(stop.outcome)

    def _check_code(self) -> None:
        if self.code.current_digests() != self.expected_digests:
            raise ValueError(f"{self.code.name} was edited after this job was made; make it again")


def _outcome(run: Run) -> str:
    metrics = run.metrics
    if not run.finished:
        done = f"{metrics['steps']:,} of {metrics['planned_steps']:,}"
        return f"Paused at step {done}. Run the same command again to continue."
    test = metrics["test"]
    return f"Test accuracy {test['average']:.1f}% on {test['count']:,} puzzles."
