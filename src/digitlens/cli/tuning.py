"""Process-wide settings, which a command may change and a library must not."""

import gc
import os

_GC_THRESHOLD = 50_000  # allocations between collections, against Python's 2,000


def tune_process_for_reading() -> None:
    """Configure this process and its workers to read pages. Call it before NumPy and OpenCV are imported."""
    # Pages and lines run in parallel, and the libraries' idle threads would busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    # Imports and results create many objects and few reference cycles.
    gc.set_threshold(_GC_THRESHOLD)
