"""Keep tests and notebooks at the smoke preset, and out of the user's runs and cache."""

import compileall
import gc
import os
import tempfile


def pytest_configure(config):
    scratch = tempfile.TemporaryDirectory(prefix="rpmlib-tests-")
    config.add_cleanup(scratch.cleanup)
    os.environ["RPMLIB_PRESET"] = "smoke"
    os.environ["RPMLIB_RUNS"] = os.path.join(scratch.name, "runs")
    if not hasattr(config, "workerinput"):  # xdist's workers inherit it, and so share it
        os.environ["RPMLIB_CACHE"] = os.path.join(scratch.name, "cache")
    # Smoke models gain nothing from threads, which crawl when the cores are busy.
    os.environ["OMP_NUM_THREADS"] = "1"
    # glibc then keeps freed memory in every process, as training has it do in its own.
    os.environ["MALLOC_TRIM_THRESHOLD_"] = os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**31 - 1)
    paths = [str(config.rootpath / "tests" / "startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    compileall.compile_dir(config.rootpath / "rpmlib", quiet=1)  # once, for all those processes


def pytest_sessionfinish():
    gc.freeze()  # or pytest ends with seconds of collecting garbage
