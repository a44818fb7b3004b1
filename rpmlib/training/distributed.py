"""The processes of a run: one, or several under torchrun. The first leads, and alone writes."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from rpmlib.training.signals import deferred_stop


def launched_size() -> int | None:
    """Return the number of processes, if torchrun started this one."""
    return int(os.environ["WORLD_SIZE"]) if dist.is_torchelastic_launched() else None


def is_leader() -> bool:
    return launched_size() is None or os.environ["RANK"] == "0"


def say(message: str) -> None:
    if is_leader():
        print(message, flush=True)


class World:
    """How many processes there are, which of them this is, and how they talk."""

    def __init__(self, size: int = 1, rank: int = 0) -> None:
        self.size, self.rank = size, rank

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor := tensor.clone())
        return tensor

    def broadcast(self, choice: int) -> int:
        """Return the leader's choice. It travels between the hosts, so no GPU waits for it."""
        if self.size > 1:
            dist.broadcast(shared := torch.tensor(choice, dtype=torch.long), src=0)
            return int(shared)
        return choice

    def broadcast_tensors(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, src=0)


@contextmanager
def joined(size: int, device: torch.device) -> Iterator[World]:
    if size == 1:
        yield World()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield World(size, dist.get_rank())
        dist.barrier()
    finally:
        dist.destroy_process_group()


def leave(status: int) -> NoReturn:
    """End the program. Under torchrun this skips Python's shutdown, which aborts if one of gloo's
    threads is still freeing a tensor."""
    if launched_size() is None:
        sys.exit(status)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def launch(size: int, arguments: Sequence[str]) -> None:
    """Run `python -m rpmlib` under torchrun, and pass its output on, to a notebook too."""
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={size}",
    ]
    threads = str(max(1, torch.get_num_threads() // size))
    with (
        deferred_stop() as stop,
        subprocess.Popen(
            [sys.executable, *torchrun, "-m", "--", "rpmlib", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": threads},
        ) as process,
    ):
        threading.Thread(target=_pass_on, args=(stop, process), daemon=True).start()
        try:
            assert process.stdout is not None
            while output := os.read(process.stdout.fileno(), 1 << 16):
                print(output.decode(errors="replace"), end="", flush=True)
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise ChildProcessError(
            f"training on {size} devices failed; its output above gives the cause"
        )


def _pass_on(stop: threading.Event, process: "subprocess.Popen[bytes]") -> None:
    """Hand SIGTERM to torchrun, which hands it to the run's processes and lets them save."""
    while process.poll() is None:
        if stop.wait(0.1):
            return process.terminate()
