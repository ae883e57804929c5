"""The Numba decorator of every compiled kernel."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return an `njit(**options)` decorator that releases the GIL and caches on disk wherever that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no writable cache directory, as in a read-only container.
            return njit(nogil=True, **options)(function)

    return decorate
