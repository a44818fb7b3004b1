"""Read what an earlier version stored as today's records. The files stay as they are.

Up to 0.7.1, `hcv_arr` was two models, told apart by the option `compact`, and each of its runs
recorded the options of both. The compact one is `steerable_arr`.
"""

from collections.abc import Mapping
from typing import Any

_ONLY_STEERABLE = ("cells", "objects", "panel_groups", "group_size", "filters", "filtered_patches")
_ONLY_HCV_ARR = ("lines", "readout", "stage_features", "hidden")
_DROPOUTS = ("dropout", "channel_dropout", "drop_path")


def _is_hcv_arr(record: Mapping[str, Any]) -> bool:
    return bool(record.get("model_base", record["settings"]["model"]) == "hcv_arr")


def was_compact(record: Mapping[str, Any]) -> bool:
    return _is_hcv_arr(record) and bool(record["settings"]["options"].get("compact"))


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    """Take the content of a settings.json. One of this version comes back unchanged."""
    settings = record["settings"]
    if not _is_hcv_arr(record) or "compact" not in settings["options"]:
        return record
    unused = (*_ONLY_HCV_ARR, *_DROPOUTS) if was_compact(record) else _ONLY_STEERABLE
    options = {k: v for k, v in settings["options"].items() if k not in ("compact", *unused)}
    upgraded = record | {"settings": settings | {"options": options}}
    if was_compact(record) and "model_base" in record:
        # A user's subclass. It must now name another parent, so its code cannot stay the same.
        upgraded |= {"model_base": "steerable_arr", "new_parent": True}
    elif was_compact(record):
        upgraded["settings"]["model"] = "steerable_arr"
    return upgraded


def upgrade_sweep(content: dict[str, Any], records: Mapping[str, Any]) -> dict[str, Any]:
    """Rename a saved sweep's compact rows, and part them from the paper's figures.

    `records` has each run's record as it is stored, by the run's name.
    """
    rows = content["rows"].items()
    compact = [label for label, names in rows if any(was_compact(records[n]) for n in names)]
    if not compact:
        return content
    labels = {label: _renamed(label) for label in compact if _renamed(label) not in content["rows"]}
    published = {k: v for k, v in content["published"].items() if k not in compact}
    upgraded = content | {"published": published}
    for key in content.keys() & {"rows", "trials", "budgets"}:
        upgraded[key] = {labels.get(label, label): value for label, value in content[key].items()}
    if all(was_compact(record) for record in records.values() if _is_hcv_arr(record)):
        upgraded["title"] = _renamed(content["title"])
    if all(map(was_compact, records.values())) and "SteerableARR" not in upgraded["title"]:
        upgraded["title"] = f"SteerableARR: {upgraded['title']}".removesuffix(": ")
    return upgraded


def _renamed(text: str) -> str:
    return text.replace("HCV-ARR", "SteerableARR")
