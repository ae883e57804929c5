"""Limits the threads of the BLAS libraries that NumPy and SciPy load."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock, _limits, _reference_count = Lock(), ExitStack(), 0


@cache
def _get_controller(is_scipy_loaded: bool) -> ThreadpoolController:
    """A controller sees only the libraries that are already loaded, and SciPy brings a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, because its idle workers spin and slow other threads.

    The limit is process-wide, so it is reference-counted: the last caller to exit restores it.
    """
    global _reference_count
    with _lock:
        if not _reference_count:
            _limits.enter_context(_get_controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limits.close()
