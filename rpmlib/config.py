"""Typed values and YAML: read values as people type them, and refuse bad ones with the choices."""

import contextlib
import dataclasses
import reprlib
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

T = TypeVar("T")
# For every set of options: a misspelt name is an error, and "false" or "1e-3" mean what they say.
CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)
Rate = Annotated[float, Field(ge=0, lt=1)]
IN_MEMORY = "object:"  # before the recorded name of a class, function or dataset without a file
MAX_YAML_BYTES = 1 << 20
MAX_LIST_ITEMS = 100_000
_WORDS = (
    dict.fromkeys(["true", "yes", "on"], True)
    | dict.fromkeys(["false", "no", "off"], False)
    | {".inf": float("inf"), "-.inf": float("-inf")}
)
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 200


class _Quoted(str):
    """Text that stood in quotes in YAML or JSON. It stays text."""


class _Untyped(str):
    """Any other text from the user. It may spell a number, a switch or nothing."""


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


def check_whole(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, Integral) or not low <= value <= high:
        huge = isinstance(value, int) and abs(value) >= 10**40  # Python may refuse to print it
        shown = "a number of over 40 digits" if huge else repr(value)
        raise ValueError(f"{name} is {shown}; expected a whole number from {low:,} to {high:,}")


def convert(value: Any, annotation: Any, what: str) -> Any:
    """Give a value its declared type, so that "false" and "1e-3" mean what they say."""
    try:
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        where = " ".join([what, *map(str, first["loc"][:1])])
        if first["loc"] or not isinstance(value, Mapping):
            shown = _SHORT.repr(first["input"])
            raise ValueError(f"{where} is {shown}: {cause[0].lower()}{cause[1:]}") from None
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
    """Type a value from `as_mapping` that has no declared type: 3 is a number, and no is false.

    Other text comes back as a plain `str`, which a second call leaves alone.
    """
    return _map_text(_read, value)


def _read(text: str) -> Any:
    if isinstance(text, _Untyped):
        if unset(text):
            return None
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(text)
    return str(text)


def _map_text(function: Callable[[str], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_map_text(function, item) for item in value]
    if isinstance(value, Mapping):
        return {key: _map_text(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, str) else value


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, for `convert` to type: YAML would read 010 as 8."""

    def construct_scalar(self, node: Any) -> Any:
        # JSON writes an emoji as two escapes, which YAML does not join.
        text = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return _Quoted(text) if node.style or node.tag == "tag:yaml.org,2002:str" else text

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return "?"  # no tag, so that an explicit !!str shows

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        own = super().construct_mapping(node, deep)
        keys = [key.value for key, _ in node.value]
        if len(own) < len(keys):
            raise yaml.YAMLError(f"{max(keys, key=keys.count)!r} is given twice")
        merges = any(key == "<<" and not isinstance(key, _Quoted) for key in own)
        bases = own.pop("<<") if merges else []
        mapping = {str(key): value for key, value in own.items()}
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise yaml.YAMLError(f"<< merges mappings, not {_SHORT.repr(base)}")
            mapping = base | mapping
        return mapping


@lru_cache(64)  # a sweep reads each preset's file for every run
def _parse(text: str | bytes) -> Any:
    return yaml.load(text, _TextLoader)


def as_mapping(value: Any, what: str) -> dict[str, Any]:
    """Accept a mapping, or its YAML or JSON text."""
    if isinstance(value, str | bytes):
        try:
            value = _parse(value)
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"{what} is not valid YAML: {error}") from None
    if unset(value):
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(
            f"{what} is {str(value)[:80]!r}; expected a mapping such as {{name: value}}"
        )
    return _map_text(lambda text: text if isinstance(text, _Quoted) else _Untyped(text), value)


def as_list(value: Any) -> list[Any]:
    """Accept [a, b], its text, or a,b."""
    if unset(value):
        return []
    if isinstance(value, str | int):
        return [word.strip() for word in str(value).strip("[]").split(",")]
    if isinstance(value, range) and value[MAX_LIST_ITEMS:]:
        raise ValueError(f"{_SHORT.repr(value)} has more than {MAX_LIST_ITEMS:,} items")
    return list(convert(value, list[Any], "a list"))


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_YAML_BYTES:,} bytes")
    if not (content := as_mapping(path.read_bytes(), str(path))):
        raise ValueError(f"{path} is empty")
    return content
