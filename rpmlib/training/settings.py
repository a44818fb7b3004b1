"""Every parameter of a run: its type, its limits and its meaning.

`python -m rpmlib train --help` and the table of docs/training.md are made from this file.
"""

import dataclasses
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PositiveFloat
from pydantic.dataclasses import dataclass

from rpmlib.config import CHECKED, Rate
from rpmlib.data.generate import MAX_PER_LAYOUT

Seed = Annotated[int, Field(ge=0, lt=2**63)]
# The upper limits are far beyond any real run, and refuse a slip of the finger at once.
Count = Annotated[int, Field(gt=0, le=10**9)]
BatchSize = Annotated[int, Field(ge=2, le=16_384)]  # batch norm needs two
Positive = Annotated[float, Field(gt=0, le=10**6)]
Weight = Annotated[float, Field(ge=0, le=10**6)]
_EXPLAINED = ConfigDict(**CHECKED, use_attribute_docstrings=True)


@dataclass(frozen=True, config=_EXPLAINED)
class Settings:
    """What makes a run the run that it is. Saved runs are compared through this class, so a new
    setting's default must be what runs did before it existed."""

    model: str = "hcv_arr"
    """`hcv_arr` (the default), `vitcn`, `grouped_net`, `rule_net`, `steerable_arr`, a baseline,
    or `my_file.py:MyClass`. From Python, also a class."""
    dataset: str = "iraven"
    """`iraven` (the default), `raven`, `raven_fair`, `iraven_mesh`, an A-I-RAVEN regime, or the
    path of your files. `a+b` joins two. From Python, also a `Puzzles` object."""
    preset: str = "cpu"
    """`auto` (the default), `smoke`, `cpu`, `gpu`, `paper` or, for HCV-ARR, GroupedNet and
    SteerableARR, `long`. It supplies every parameter that you leave out."""
    layouts: str = "all"
    """`all` (the default), or some of C, 2x2, 3x3, L-R, U-D, O-IC and O-IG, with commas between."""
    supervision: Literal["answers", "rules", "attributes"] = "answers"
    """The labels that training sees: `answers`, `rules` or `attributes`. Evaluation sees only
    pixels."""
    seed: Seed = 0
    """Seeds the initial weights, the order of the batches, and dropout. It is 0 by default."""
    data_seed: Seed = 0
    """Seeds the generated puzzles. It is 0 by default."""
    per_layout: Annotated[int, Field(ge=10, le=MAX_PER_LAYOUT)] | None = None
    """How many puzzles of each layout to generate. Six in ten are for training."""
    train_puzzles: Count | None = None
    """Train on exactly so many puzzles, spread over the layouts. The other splits stay whole."""
    fresh: bool = False
    """Train on an endless stream of new puzzles, in place of the train split."""
    blind: bool = False
    """Blank the context, in training and ever after."""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The model's own settings, as a mapping such as `"{contrast: true}"`."""
    init: str | None = None
    """A run folder to take the first weights from, wherever their names and shapes fit."""
    freeze: str | None = None
    """The names of parts that do not learn, with commas between, such as `stages`. Their batch-norm
    statistics stay fixed too."""

    epochs: Positive | None = None
    """Stop after so many passes over the train split. Giving this or `steps` replaces both of the
    preset's."""
    steps: Count | None = None
    """Stop after so many steps. With `epochs` as well, the run ends at whichever comes first."""
    batch_size: BatchSize = 32
    """Puzzles in a step, over all devices: 2 to 16,384."""
    micro_batch: BatchSize | None = None
    """How many puzzles a device takes at once. By default, as many as fit in its memory."""
    optimizer: Literal["adam", "adamw", "radam", "sgd", "muon", "soap"] = "adamw"
    """`adam`, `adamw`, `radam`, `sgd`, `muon` or `soap`. The last two take the weight matrices, and
    leave the rest to AdamW."""
    lr: Positive = 1e-3
    """The learning rate at its peak. Muon takes three times this."""
    momentum: Rate = 0.9
    """SGD's momentum, or Adam's first beta. Muon and SOAP keep their own, 0.95."""
    beta2: Rate = 0.999
    """Adam's second beta."""
    weight_decay: Weight = 0.0
    """Weight decay, as the optimiser defines it."""
    schedule: Literal["constant", "trapezoid", "halving"] = "constant"
    """`constant`, `halving` or `trapezoid`. The last rises over the first 3% of the run, and falls
    to zero over the last 60%."""
    halve_every: Annotated[float, Field(ge=1e-6, le=10**6)] = 20.0
    """Under `halving`, the epochs between two drops of the rate."""
    halve_to: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Under `halving`, the factor of each drop."""
    loss: Literal["ce", "bce", "own"] = "ce"
    """`ce` is cross-entropy over the eight scores, `bce` is binary cross-entropy on each, and `own`
    is the model's `loss` method."""
    rule_weight: Weight = 4.0
    """The weight of the loss on rule labels."""
    attribute_weight: Weight = 4.0
    """The weight of the loss on attribute labels."""
    row_weight: Weight = 0.0
    """The weight of the contrastive loss on rows."""
    swap_rows: bool = False
    """Swap the first two rows of half the training puzzles. PGM's are never swapped, since its
    rules may run down the columns."""
    shuffle_candidates: bool = False
    """Give the training candidates a new order every epoch. This matters only to a model that
    depends on their order."""
    augment: str | None = None
    """What is done to the pixels of training batches: `none`, `shift`, `mirror` or
    `my_file.py:function`. From Python, also a function."""

    val_every: Count | None = None
    """Steps between validations. The text `none` means once an epoch."""
    val_puzzles: Count | None = None
    """How many puzzles a validation uses. The text `none` means all."""
    test_puzzles: Count | None = None
    """Test on only so many puzzles, evenly spaced through the test split."""
    monitor: Literal["accuracy", "loss"] = "accuracy"
    """Keep the weights with the best validation `accuracy`, or `loss`."""
    patience: Count | None = None
    """Stop after so many validations without a gain. The text `none` means never."""

    device: str = "auto"
    """`auto` (the default), `cpu`, `cuda` or `cuda:N`."""
    devices: Annotated[int, Field(gt=0, le=1024)] = 1
    """How many devices share each batch. More than one starts torchrun."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` trains in `bf16` where the hardware has it, and else in `fp32`. Evaluation is always
    in fp32."""
    compile: bool | None = None
    """Use `torch.compile`. It is off by default, since on CUDA it has given a model wrong
    gradients. `python -m benchmarks.gpu_list --only speed` checks your torch."""


@dataclass(frozen=True, config=_EXPLAINED)
class Controls:
    """The parameters that have no say in a run's result."""

    minutes: PositiveFloat | None = None
    """Pause after this long. The same command continues."""
    run_dir: Any = None
    """The run's folder. By default it is named after the settings, under `outputs/runs` or
    `RPMLIB_RUNS`."""
    tensorboard: bool = False
    """Also write the log for TensorBoard, into the run's folder."""


def _descriptions(cls: Any) -> dict[str, str]:
    return {k: " ".join(f.description.split()) for k, f in cls.__pydantic_fields__.items()}


SETTING_NAMES = tuple(_descriptions(Settings))
PARAMETERS = _descriptions(Settings) | _descriptions(Controls)
