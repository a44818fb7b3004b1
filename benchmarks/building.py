"""The tools for one's own experiments, on 70 and on 70,000 puzzles."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from io import StringIO

from torch.utils.data import DataLoader

import rpmlib
from benchmarks.timing import seconds

# So that the tools' own time shows.
TINY = {"model": "grouped_net", "preset": "smoke", "options": {"encoder": "rings"}}


def actions(puzzles: rpmlib.Puzzles, run: rpmlib.Run) -> dict[str, Callable[[], object]]:
    model, job = run.load_model(), TINY | {"dataset": puzzles}
    changes = {"init": run, "freeze": "encoder", "train_puzzles": 7, "augment": "shift"}
    return {
        "a + b": lambda: puzzles + puzzles,
        "attributes": puzzles.attributes,
        "a Job on an object": lambda: rpmlib.Job(**job),
        "the same, with init, freeze and the rest": lambda: rpmlib.Job(**job | changes),
        "a DataLoader's pass at 80 px": lambda: sum(1 for _ in DataLoader(puzzles.torch(80), 64)),
        "score": lambda: rpmlib.score(model, puzzles),
        "activations": lambda: rpmlib.activations(model, puzzles, "norm"),
    }


def tools() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        with redirect_stdout(StringIO()):
            run = rpmlib.train(**TINY, run_dir=f"{scratch}/run")
        small, large = (actions(rpmlib.generate("iraven", n), run) for n in (10, 10_000))
        for name in small:
            with redirect_stdout(StringIO()):
                few, many = seconds(small[name], 1), seconds(large[name], 1, 0)
            yield f"{name}: {1e3 * few:.0f} ms for 70 puzzles, {many:.2f} s for 70,000"
        yield f"list_runs: {1e3 * seconds(lambda: rpmlib.list_runs(scratch), 1):.0f} ms a run"
        results = rpmlib.reference_results("table1")
        yield f"paper_table of 18 runs: {seconds(lambda: rpmlib.paper_table(results), 1, 0):.2f} s"
        pictures = rpmlib.generate("iraven", 1)[0].images
        yield f"from_pictures: {1e3 * seconds(lambda: rpmlib.from_pictures(pictures), 1):.0f} ms"
