"""Memory budgets, and arrays that are mapped from disk when they exceed one."""

import shutil
import tempfile
from math import prod

import numpy as np

from digitlens.errors import UsageError
from digitlens.features._base import check_range
from digitlens.features._devices import CPU, Device

_DEFAULT_MEMORY_FRACTION = 0.6


def resolve_budget(memory: float | None, device: Device = CPU) -> int:
    """Return `memory` gigabytes in bytes. None means 60% of the available memory of `device`."""
    if memory is None:
        return int(_DEFAULT_MEMORY_FRACTION * device.get_available_bytes())
    check_range("memory", memory, 1e-9, 1e9)
    return int(memory * 1e9)


def build_disk_full_error(byte_count: int, directory: str | None) -> UsageError:
    return UsageError(
        f"not enough disk space for {byte_count / 1e9:.2g} GB of temporary data; "
        "free some space, set scratch to another directory, or increase memory",
        source=directory or tempfile.gettempdir(),
    )


def check_disk_space(byte_count: int, directory: str | None) -> None:
    if byte_count and byte_count > shutil.disk_usage(directory or tempfile.gettempdir()).free:
        raise build_disk_full_error(byte_count, directory)


def allocate_rows(shape: tuple[int, int], max_bytes: int, directory: str | None) -> np.ndarray:
    """Return an uninitialised float32 array. Above `max_bytes` it is mapped from an anonymous file in `directory`."""
    byte_count = 4 * prod(shape)
    if byte_count <= max_bytes:
        return np.empty(shape, np.float32)
    check_disk_space(byte_count, directory)  # a full disk would otherwise raise SIGBUS on a write
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.asarray(np.memmap(file, np.float32, "w+", shape=shape))
