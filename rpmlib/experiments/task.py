"""One run of a sweep, as a command. A cluster's node imports this, so it does without torch."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rpmlib.training.signals import INTERRUPTED, TERMINATED

if TYPE_CHECKING:
    from rpmlib.training.job import Job

# Exit statuses: after saving, or before any training.
STOPPED = (TERMINATED, INTERRUPTED, -signal.SIGTERM, -signal.SIGINT)


@dataclass(frozen=True)
class Task:
    name: str
    arguments: list[str]
    folder: Path
    gpus: int
    is_trial: bool = False

    @classmethod
    def of(cls, job: "Job", name: str, is_trial: bool, in_process: bool) -> "Task":
        """A job of objects cannot be a command. If it may run `in_process`, it has no arguments."""
        arguments = [] if job.objects and in_process else job.arguments()
        gpus = job.settings.devices if job.settings.device == "cuda" else 0
        return cls(name, arguments, job.folder, gpus, is_trial)

    @property
    def log(self) -> Path:
        return self.folder.parent / "logs" / f"{self.folder.name}.log"

    @property
    def status_file(self) -> Path:
        """Where a node leaves the run's exit status. submitit's own result is a pickle."""
        return self.log.with_suffix(".status")

    def start(self, deadline: float | None, **environment: str) -> "subprocess.Popen[bytes]":
        self.log.parent.mkdir(parents=True, exist_ok=True)
        arguments = list(self.arguments)
        if deadline is not None:
            arguments.append(f"--minutes={max(deadline - time.monotonic(), 1e-9) / 60}")
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "rpmlib", *arguments],
                stdout=log,
                stderr=log,
                env=os.environ | environment,
            )

    def __call__(self, minutes: float | None) -> None:
        """Do the run on a cluster's node.

        Slurm sends SIGTERM to every process of a job that it preempts or cancels. The run saves
        and exits, but to return then would complete the job. As submitit expects, it goes on
        until Slurm kills it or sends the signal on which submitit queues it again.
        """
        deadline = deadline_after(minutes)
        self.status_file.unlink(missing_ok=True)
        process = self.start(deadline)
        try:
            while process.wait() in STOPPED:
                process = self.start(deadline)
        finally:  # submitit's signal handler leaves by an exception
            process.terminate()
            self.status_file.write_text(str(process.wait()))
        if process.returncode:
            raise ChildProcessError(f"the cause is in {self.log}")

    def checkpoint(self, minutes: float | None) -> Any:
        """submitit calls this when a job is preempted or times out, to queue it again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, minutes)


def deadline_after(minutes: float | None) -> float | None:
    return None if minutes is None else time.monotonic() + 60 * minutes
