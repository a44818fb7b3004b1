"""Draw the pictures of grouped_net.md from the reference runs: python docs/figures.py"""

from pathlib import Path

import rpmlib
from rpmlib import views
from rpmlib.views import grouped_net

views.use_style()
model = rpmlib.reference_run("grouped_net_learned").load_model()
figures = {
    "structure": grouped_net.plot_structure(model),
    "windows": grouped_net.plot_windows(model, rpmlib.generate("iraven", 1)),
}
for name, figure in figures.items():
    figure.savefig(Path(__file__).with_name(f"grouped_net_{name}.png"))
