from .data.collection import Puzzles as Puzzles
from .data.datasets import open_dataset as open_dataset
from .data.generate import generate as generate
from .data.io.cache import load as load
from .data.io.pictures import from_pictures as from_pictures
from .data.puzzle import Puzzle as Puzzle
from .experiments.audit import Audit as Audit
from .experiments.listing import list_runs as list_runs
from .experiments.paper_table import paper_table as paper_table
from .experiments.results import Results as Results
from .experiments.results import reference_results as reference_results
from .experiments.sweep import Sweep as Sweep
from .experiments.transfer import transfer_table as transfer_table
from .models.adapter import Adapter as Adapter
from .models.hcv_arr import HcvArr as HcvArr
from .models.relations import Relation as Relation
from .training.activations import activations as activations
from .training.building import build_model as build_model
from .training.evaluation import evaluate as evaluate
from .training.evaluation import score as score
from .training.job import Job as Job
from .training.job import train as train
from .training.runs import Run as Run
from .training.runs import load_model as load_model
from .training.runs import reference_run as reference_run

__version__: str
