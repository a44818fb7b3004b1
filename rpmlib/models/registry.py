"""Find a model's class: by its registered name, as `my_file.py:MyClass`, or as the class itself."""

import hashlib
import inspect
from dataclasses import dataclass
from typing import Any

from torch import nn

from rpmlib import workspace
from rpmlib.config import IN_MEMORY
from rpmlib.models.baselines.cnn import Cnn, Resnet
from rpmlib.models.baselines.copinet import Copinet
from rpmlib.models.baselines.dcnet import Dcnet
from rpmlib.models.baselines.len import Len
from rpmlib.models.baselines.lstm import Lstm
from rpmlib.models.baselines.mrnet import Mrnet
from rpmlib.models.baselines.mxgnet import Mxgnet
from rpmlib.models.baselines.pong import Pong
from rpmlib.models.baselines.predrnet import Predrnet
from rpmlib.models.baselines.rel_air import RelAir
from rpmlib.models.baselines.rel_base import RelBase
from rpmlib.models.baselines.scl import Scl
from rpmlib.models.baselines.sran import Sran
from rpmlib.models.baselines.wren import Wren
from rpmlib.models.grouped_net import GroupedNet
from rpmlib.models.hcv_arr import HcvArr
from rpmlib.models.objects import ObjectCode
from rpmlib.models.own import import_file
from rpmlib.models.rule_net import RuleNet
from rpmlib.models.source import BUILT_IN, Source, digest, is_current, unreleased, with_imports
from rpmlib.models.steerable_arr import SteerableArr
from rpmlib.models.vitcn import Vitcn

MODELS: dict[str, Any] = {
    "hcv_arr": HcvArr,
    "vitcn": Vitcn,
    "grouped_net": GroupedNet,
    "rule_net": RuleNet,
    "steerable_arr": SteerableArr,
    "lstm": Lstm,
    "cnn": Cnn,
    "resnet": Resnet,
    "wren": Wren,
    "copinet": Copinet,
    "len": Len,
    "mxgnet": Mxgnet,
    "rel_base": RelBase,
    "rel_air": RelAir,
    "sran": Sran,
    "dcnet": Dcnet,
    "mrnet": Mrnet,
    "scl": Scl,
    "predrnet": Predrnet,
    "pong": Pong,
}


@dataclass(frozen=True)
class ModelCode:
    """A model's class, with the code that it was made from."""

    name: str  # as a run records it
    cls: Any
    sources: dict[str, Source]  # the user's own modules, and rpmlib's if they were edited
    file_hash: str | None = None  # of the very bytes of a user's file
    object_digest: str | None = None  # of a class that was given as an object

    @property
    def digests(self) -> dict[str, str]:
        of_class = {self.cls.__name__: self.object_digest} if self.object_digest else {}
        return {name: digest(source.text) for name, source in self.sources.items()} | of_class

    @property
    def base(self) -> str | None:
        """The built-in model whose presets and options it has: itself, or one that it extends."""
        names = {cls: name for name, cls in MODELS.items()}
        ancestor = next((names[cls] for cls in self.cls.__mro__ if cls in names), None)
        first = list(inspect.signature(self.cls.__init__).parameters.values())[1:2]
        takes_config = any(p.name == "config" or p.kind is p.VAR_POSITIONAL for p in first)
        return ancestor if takes_config else None

    def current_digests(self) -> dict[str, str]:
        """Read the files, or the class and what it refers to, as they are now."""
        return model_code(self.cls if self.object_digest else self.name).digests


Model = str | type[nn.Module] | ModelCode


def model_code(model: Model) -> ModelCode:
    """Return a model as it is defined now. For a user's own file, this executes the file."""
    if isinstance(model, ModelCode):
        return model
    for name, cls in MODELS.items():
        if model in (name, cls):
            return ModelCode(name, cls, _checked(with_imports([cls.__module__], BUILT_IN.get)))
    if isinstance(model, type) and issubclass(model, nn.Module):
        code = ObjectCode(model)
        sources = _checked(with_imports(code.installed_modules, BUILT_IN.get))
        return ModelCode(IN_MEMORY + model.__name__, model, sources, object_digest=code.digest)
    if isinstance(model, nn.Module):
        raise ValueError(f"model is an instance; give its class, {type(model).__name__}")
    return _from_file(str(model))


def _from_file(model: str) -> ModelCode:
    file_name, _, name = model.rpartition(":")
    if model.startswith(IN_MEMORY):
        raise ValueError(f"{name} was given as a class; give that class again, as model={name}")
    if not file_name.endswith(".py") or not name.isidentifier():
        raise ValueError(
            f"unknown model {model!r}; choose from {', '.join(MODELS)}, or give my_file.py:MyClass"
        )
    if not (path := workspace.locate(file_name)).is_file():
        raise FileNotFoundError(f"model {model!r}: there is no file {path}")
    file = import_file(path)
    defined = vars(file.module)
    classes = {k: v for k, v in defined.items() if isinstance(v, type) and issubclass(v, nn.Module)}
    if name not in classes:
        raise ValueError(
            f"{path} has no nn.Module named {name!r}; it has {', '.join(classes) or 'none'}"
        )
    file_hash = hashlib.sha256(file.text).hexdigest()[:16]
    return ModelCode(f"{path}:{name}", classes[name], _checked(file.sources), file_hash)


def _checked(sources: dict[str, Source]) -> dict[str, Source]:
    for name, source in sources.items():
        if name in BUILT_IN and not is_current(source):
            raise ValueError(
                f"{source.path} was edited after Python imported it; restart Python or the kernel"
            )
    return unreleased(sources)
