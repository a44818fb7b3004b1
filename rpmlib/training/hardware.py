"""Choose the device and precision, and record what a run ran on."""

import json
import os
import platform
import shutil
import subprocess
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy
import torch

import rpmlib
from rpmlib import workspace


def choose_device(name: str, devices: int = 1) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, colon, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or (colon and not index.isdecimal())):
        raise ValueError(f"unknown device {name!r}; choose from auto, cpu, cuda, cuda:N")
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ValueError(
            f"device is {name!r}, but torch {torch.__version__} finds no CUDA GPU; choose cpu"
        )
    first = int(index or 0)
    if first + int(os.environ.get("LOCAL_WORLD_SIZE", devices)) > torch.cuda.device_count():
        raise ValueError(
            f"device {name!r} with devices {devices} "
            f"needs more than the {torch.cuda.device_count()} GPUs here"
        )
    return torch.device("cuda", first + int(os.environ.get("LOCAL_RANK", 0)))


def has_bf16(device: torch.device) -> bool:
    """Say whether bf16 is native. Emulated, it is about 100 times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN runs the kernels, and its answer heeds a cap such as ONEDNN_MAX_CPU_ISA=AVX2.
    return (
        bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        and torch.backends.mkldnn.is_available()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def compile_obstacle(device: torch.device) -> str | None:
    """Say why `torch.compile` would fail on this device, if it would."""
    variable, names = ("CC", "gcc clang") if device.type == "cuda" else ("CXX", "g++ clang++ cl")
    if not any(map(shutil.which, [os.environ.get(variable, ""), *names.split()])):
        return f"there is no compiler ({names.split()[0]})"
    if device.type != "cuda":
        return None
    if not find_spec("triton"):
        return "Triton is not installed"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's header files are not installed"
    if torch.cuda.get_device_capability(device) < (7, 0):
        return f"Triton does not support the {device_name(device)}"
    return None


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision == "bf16" and not has_bf16(device):
        raise ValueError(
            f"precision is bf16, which {device_name(device)} lacks; choose auto or fp32"
        )
    return precision != "fp32" and has_bf16(device)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine()).strip()


def environment(device: torch.device, bf16: bool) -> dict[str, Any]:
    return {
        "hardware": device_name(device),
        "threads": torch.get_num_threads(),
        "precision": "bf16" if bf16 else "fp32",
        "system": f"{platform.system()} {platform.machine()}",
        "commit": _commit(),
        "versions": {"python": platform.python_version()}
        | {m.__name__: m.__version__ for m in (rpmlib, torch, numpy, cv2)},
    }


def _commit() -> str | None:
    """Return rpmlib's commit, where it runs from a checkout or was installed from a git URL."""
    if Path(workspace.BUNDLED, ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        return (
            subprocess.run(
                command, cwd=workspace.BUNDLED, capture_output=True, text=True, check=False
            ).stdout.strip()
            or None
        )
    if not workspace.INSTALLED:  # a copy of the source, which need not be installed
        return None
    origin = json.loads(metadata.distribution("rpmlib").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")
