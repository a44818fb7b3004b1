"""What makes two runs the same run: their settings, their data and their code."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rpmlib.config import fill
from rpmlib.models.registry import MODELS, ModelCode
from rpmlib.puzzles.generator import DATASET_TITLES
from rpmlib.training.settings import Settings

Record = Mapping[str, Any]  # the content of a run's settings.json


def identity(record: Record) -> dict[str, Any]:
    """Return it as plain values. Files count by their content, and not by where they lie.

    A setting or option that is newer than the run takes its default.
    """
    values = asdict(fill(Settings, record["settings"], "setting"))
    if (base := record.get("model_base", values["model"])) in MODELS:
        values["options"] = asdict(MODELS[base].Config()) | values["options"]
    values |= {
        "model": values["model"].rpartition(":")[2],
        "model code": code_identity(record),
        "dataset": values["dataset"] if values["dataset"] in DATASET_TITLES else "files",
        "data": record["data"]["fingerprint"],
        "entities": record["data"].get("with entities"),
        "init": record.get("init_weights"),
        "augment": record.get("augment_code", values["augment"]),
    }
    del values["compile"]  # it follows the machine, and changes only the speed
    return dict(json.loads(json.dumps(values)))


def code_identity(record: Record) -> list[str] | str:
    """Return the digests of the model's modules. Before 0.4.0, only its own file was hashed."""
    if "model_code" in record or record["settings"]["model"] in MODELS:
        return sorted(record.get("model_code", {}).values())
    return record.get("model_source") or ""


def code_record(code: ModelCode) -> dict[str, Any]:
    inherited = {"model_base": code.base} if code.base not in (None, code.name) else {}
    return {"model_source": code.file_hash, "model_code": code.digests} | inherited


def has_same_code(stored: Record, finished: bool, ours: Record) -> bool:
    if stored.get("new_parent"):  # see `upgrade`: it may continue, but its result is not reused
        return not finished
    if isinstance(theirs := code_identity(stored), str) and "model_code" in ours:
        # Its helper modules are unknown: it may continue, but its result may not be reused.
        helpers_may_differ = len(ours["model_code"]) > 1 and finished
        return theirs == ours["model_source"] and not helpers_may_differ
    return theirs == code_identity(ours)


def differences(stored: Record, finished: bool, record: Record) -> list[str]:
    """Say in words how a stored run differs from another."""
    theirs, ours = identity(stored), identity(record)
    for side in (theirs, ours):
        del side["model code"]
        side |= {f"option {name}": value for name, value in side.pop("options").items()}
    apart = [name for name in ours | theirs if theirs.get(name) != ours.get(name)]
    words = [f"{name} {theirs.get(name)!r}, not {ours.get(name)!r}" for name in apart]
    return words if has_same_code(stored, finished, record) else [*words, "other model code"]
