"""Find a model's class: by its registered name, or as `my_file.py:MyClass`."""

import hashlib
import importlib.util
import sys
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
OWN_MODULE = "rpmlib_own_"  # how the module of a user's file is named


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


def source_hash(model: str) -> str | None:
    """Hash the file of a user's own model, so that an edited model makes a new run."""
    return (
        None
        if model in MODELS
        else hashlib.sha256(own_file(model)[0].read_bytes()).hexdigest()[:16]
    )


def model_class(model: str) -> Any:
    """Return the class. For a user's own model, this executes their file."""
    if model in MODELS:
        return MODELS[model]
    path, name = own_file(model)
    module_name = f"{OWN_MODULE}{source_hash(model)}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec is not None
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        sys.path.append(str(path.resolve().parent))  # so that it can import the files beside it
        try:
            # From source: cached bytecode can miss an edit made within the same second.
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        except BaseException:
            del sys.modules[module_name]
            raise
    defined = vars(sys.modules[module_name])
    classes = {k: v for k, v in defined.items() if isinstance(v, type) and issubclass(v, nn.Module)}
    if name not in classes:
        raise ValueError(
            f"{path} has no nn.Module named {name!r}; it has {', '.join(classes) or 'none'}"
        )
    return classes[name]
