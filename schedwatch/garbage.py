"""For commands that read their input once, and end."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """What they read has no cycles, and looking for them as often as Python does costs a tenth of their time."""
    gc.set_threshold(1_000_000)
    # Python would look once more on its way out.
    atexit.register(gc.freeze)
