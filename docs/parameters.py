"""Write the table of parameters in training.md from their definitions: python docs/parameters.py"""

import re
from pathlib import Path

from rpmlib.training.settings import PARAMETERS

page = Path(__file__).with_name("training.md")
header = "| Parameter | Meaning |\n|---|---|\n"
rows = "".join(f"| `{name}` | {meaning} |\n" for name, meaning in PARAMETERS.items())
page.write_text(re.sub(re.escape(header) + r"(\|.*\n)*", header + rows, page.read_text()))
