"""Read values as people type them, and refuse bad ones with the valid choices."""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")
MAX_YAML_BYTES = 1 << 20


def unset(value: Any) -> bool:
    return value is None or (
        isinstance(value, str) and value.strip().lower() in ("", "none", "null", "~")
    )


def check_names(given: Iterable[Any], known: Iterable[str], kind: str) -> None:
    choices = list(known)
    for name in given:
        if name not in choices:
            guess = "".join(
                f" (did you mean {word}?)" for word in get_close_matches(str(name), choices, 1)
            )
            raise ValueError(
                f"unknown {kind} {name!r}{guess}; choose from {', '.join(choices) or 'nothing'}"
            )


def convert(value: Any, annotation: Any, what: str) -> Any:
    """Give a value its declared type, so that "false" and "1e-3" mean what they say."""
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        where = " ".join([what, *map(str, first["loc"][:1])])
        if first["loc"] or not isinstance(value, Mapping):
            raise ValueError(
                f"{where} is {first['input']!r}: {cause[0].lower()}{cause[1:]}"
            ) from None
        raise ValueError(f"{where}: {cause}") from None


def fill(cls: type[T], values: Mapping[str, Any], kind: str) -> T:
    """Build a checked dataclass from loosely typed values."""
    check_names(values, (field.name for field in dataclasses.fields(cls)), kind)  # type: ignore[arg-type]
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if isinstance(value := values.get(field.name), bool) and "bool" not in str(field.type):
            raise ValueError(f"{kind} {field.name} is {value}, but it is no switch")
    result: T = convert({k: None if unset(v) else v for k, v in values.items()}, cls, kind)
    return result


def as_it_reads(value: Any) -> Any:
    """Type a value that has no declared type: "3" is a number, and "true" a switch."""
    if isinstance(value, list | tuple):
        return [as_it_reads(item) for item in value]
    if isinstance(value, dict):
        return {key: as_it_reads(item) for key, item in value.items()}
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value.lower().replace("none", "null"))
    return value


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, for `convert` to type: YAML would read 010 as 8."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        keys = [key.value for key, _ in node.value]
        if len(mapping) < len(keys):
            raise yaml.YAMLError(f"{max(keys, key=keys.count)!r} is given twice")
        return mapping


def as_mapping(value: Any, what: str) -> dict[str, Any]:
    """Accept a mapping, or its YAML or JSON text."""
    if isinstance(value, str | bytes):
        try:
            value = yaml.load(value, _TextLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"{what} is not valid YAML: {error}") from None
    if unset(value):
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(
            f"{what} is {str(value)[:80]!r}; expected a mapping such as {{name: value}}"
        )
    return dict(value)


def as_list(value: Any) -> list[Any]:
    """Accept [a, b], its text, or a,b."""
    if unset(value):
        return []
    if isinstance(value, str | int):
        return [word.strip() for word in str(value).strip("[]").split(",")]
    return list(convert(value, list[Any], "a list"))


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_YAML_BYTES:,} bytes")
    return as_mapping(path.read_bytes(), str(path))
