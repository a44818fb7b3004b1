"""Every Python that the tests start runs this first. It saves each about a second.

Importing torch makes a million objects, which the garbage collector would search again and again.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
