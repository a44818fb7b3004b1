"""A research workbook on Raven's Progressive Matrices."""

import lazy_loader

__version__ = "0.8.0"

# __init__.pyi lists the public names. Each is imported on first use, so that making and reading
# puzzles never waits for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
