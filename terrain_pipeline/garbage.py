"""Python's collector of cycles, set for a command that owns its process."""

import atexit
import gc


def collect_rarely() -> None:
    """Spare most full searches, which go through all of numba's and xarray's objects in vain.

    They take a fifth of a short command's time. Young objects are searched as often as ever.
    """
    young, middling, _ = gc.get_threshold()
    gc.set_threshold(young, middling, 1000)
    atexit.register(gc.freeze)
