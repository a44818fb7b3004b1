"""Find a model's class: by its registered name, or as `my_file.py:MyClass`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from rpmlib.models.baselines.cnn import Cnn, Resnet
from rpmlib.models.baselines.copinet import Copinet
from rpmlib.models.baselines.dcnet import Dcnet
from rpmlib.models.baselines.len import Len
from rpmlib.models.baselines.lstm import Lstm
from rpmlib.models.baselines.mrnet import Mrnet
from rpmlib.models.baselines.mxgnet import Mxgnet
from rpmlib.models.baselines.rel_air import RelAir
from rpmlib.models.baselines.rel_base import RelBase
from rpmlib.models.baselines.sran import Sran
from rpmlib.models.baselines.wren import Wren
from rpmlib.models.grouped_net import GroupedNet
from rpmlib.models.hcv_arr import HcvArr
from rpmlib.models.own import OwnFile
from rpmlib.models.source import BUILT_IN, Source, digest, is_current, unreleased, with_imports
from rpmlib.models.vitcn import Vitcn

MODELS: dict[str, Any] = {
    "hcv_arr": HcvArr,
    "vitcn": Vitcn,
    "grouped_net": GroupedNet,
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
}
_own_files: dict[Path, OwnFile] = {}


@dataclass(frozen=True)
class ModelCode:
    """A model's class, with the source that it was made from."""

    name: str
    cls: Any
    sources: dict[str, Source]  # the user's own modules, and rpmlib's if they were edited
    file_hash: str | None = None  # of the very bytes of a user's file

    @property
    def digests(self) -> dict[str, str]:
        return {name: digest(source.text) for name, source in self.sources.items()}


def own_file(model: str) -> tuple[Path, str]:
    """Split the name of a user's own model into its file and its class."""
    file, _, name = model.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(
            f"unknown model {model!r}; choose from {', '.join(MODELS)}, or give my_file.py:MyClass"
        )
    path = Path(file).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"model {model!r}: there is no file {path.absolute()}")
    return path, name


def model_code(model: str) -> ModelCode:
    """Return a model as its files define it now. For a user's own, this executes their file."""
    if model in MODELS:
        cls = MODELS[model]
        return ModelCode(model, cls, _checked(with_imports([cls.__module__], BUILT_IN.get)))
    path, name = own_file(model)
    file = _own_files.get(path := path.absolute())
    if file is None or not all(map(is_current, file.sources.values())):
        file = _own_files[path] = OwnFile(path)
    defined = vars(file.module)
    classes = {k: v for k, v in defined.items() if isinstance(v, type) and issubclass(v, nn.Module)}
    if name not in classes:
        raise ValueError(
            f"{path} has no nn.Module named {name!r}; it has {', '.join(classes) or 'none'}"
        )
    file_hash = hashlib.sha256(file.text).hexdigest()[:16]
    return ModelCode(model, classes[name], _checked(file.sources), file_hash)


def model_class(model: str) -> Any:
    return model_code(model).cls


def _checked(sources: dict[str, Source]) -> dict[str, Source]:
    for name, source in sources.items():
        if name in BUILT_IN and not is_current(source):
            raise ValueError(
                f"{source.path} was edited after Python imported it; restart Python or the kernel"
            )
    return unreleased(sources)
