"""Less garbage collection, for commands that read their input once and end."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """The input has no reference cycles, and Python's usual search for them costs a tenth of a command's time."""
    gc.set_threshold(1_000_000)
    # Python would search once more when it exits.
    atexit.register(gc.freeze)
