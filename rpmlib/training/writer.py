"""Write a run folder so that no crash, full disk or second process can spoil it."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout
from torch import Tensor

from rpmlib import workspace
from rpmlib.models.source import Source
from rpmlib.training.identity import differences, identity
from rpmlib.training.runs import FORMAT, SETTINGS, SOURCE, Run

_LOCK, _PARTIAL = ".lock", ".partial"


def folder_name(record: Mapping[str, Any]) -> str:
    values = identity(record)
    words = (values["model"], values["dataset"], values["preset"], f"seed{values['seed']}")
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]
    return re.sub(r"[^\w-]", "_", "-".join([*words, digest]))


def default_folder(record: Mapping[str, Any]) -> Path:
    """Return the folder that holds this run already, or else a new one named after it.

    The name's digest moves whenever rpmlib gains a setting, and a model may have had another name,
    so a run is found by its record.
    """
    place, name = workspace.runs_folder(), folder_name(record)
    after_model = name.partition("-")[2]
    for folder in sorted(place.glob(f"*-{after_model[:-8]}{'?' * 8}")):
        with suppress(ValueError, OSError):  # a damaged neighbour is not this run's concern
            run = Run(folder)
            if not (run.record.get("new_parent") or differences(run.record, run.finished, record)):
                return folder
    return place / name


def check_folder(folder: Path, record: Mapping[str, Any]) -> bool:
    """Refuse a folder that holds anything but this run. Return whether the run has finished."""
    if not (folder / SETTINGS).exists():
        if folder.exists() and any(not name.startswith(".") for name in os.listdir(folder)):
            raise FileExistsError(
                errno.EEXIST, "run_dir holds other files; choose a new or empty folder", str(folder)
            )
        return False
    run = Run(folder)
    if changes := differences(run.record, run.finished, record):
        raise ValueError(
            f"run_dir {folder} holds another run, with {'; '.join(changes)}. Choose another folder"
        )
    return run.finished


@contextmanager
def locked(
    folder: Path, record: Mapping[str, Any], sources: Mapping[str, Source] | None = None
) -> Iterator[None]:
    """Hold the folder for this run. The system releases it if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            errno.EAGAIN, "another process is training in this run folder", str(folder)
        ) from None
    with lock:
        check_folder(folder, record)
        if not (folder / SETTINGS).exists():
            write_json(folder / SETTINGS, record)
        for name, source in (sources or {}).items():
            if not (copy := folder / SOURCE / f"{name}.py").exists():
                copy.parent.mkdir(exist_ok=True)
                write_bytes(copy, source.text)
        yield


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that it is always either the old one or the new one."""
    partial = path.with_name(_PARTIAL)
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        advice = "the last good checkpoint is kept, and the same command continues from it"
        raise OSError(error.errno, f"{error.strerror} ({advice})", str(path)) from error


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, (json.dumps({"format": FORMAT, **content}, indent=2) + "\n").encode())


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    # Cloned, since safetensors refuses tensors that share memory, as tied weights do.
    separate = {key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(separate, notes))
