"""Print every figure of docs/performance.md: python -m benchmarks [name ...]"""

import argparse
import subprocess
import sys

import torch

from benchmarks import building, data, steps, workbook
from rpmlib.training.hardware import device_name, has_bf16

BENCHMARKS = {
    "generate": data.generating,
    "draw": data.drawing,
    "cpu-step": steps.cpu_step,
    "steerable-step": steps.steerable_step,
    "paper-step": steps.paper_step,
    "equal-time": steps.equal_time,
    "start": workbook.start,
    "inspector": workbook.inspector,
    "building": building.tools,
    "load": data.loading,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(BENCHMARKS)}")
    parser.add_argument("--here", choices=BENCHMARKS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        for line in BENCHMARKS[arguments.here]():
            print(f"{arguments.here:11}{line}", flush=True)
        return
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")
    cpu = torch.device("cpu")
    bf16 = "with" if has_bf16(cpu) else "without"
    threads = f"{torch.get_num_threads()} threads"
    print(f"{device_name(cpu)} {bf16} bf16, {threads}, torch {torch.__version__}", flush=True)
    for name in arguments.names or BENCHMARKS:  # each in a new process, so that it starts cold
        subprocess.run([sys.executable, "-m", "benchmarks", "--here", name], check=True)


if __name__ == "__main__":
    main()
