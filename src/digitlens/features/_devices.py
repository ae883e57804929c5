"""The array operations that differ between NumPy on the CPU and PyTorch on a GPU, so that algorithms run on both."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
from scipy import linalg

from digitlens.errors import MissingExtraError, UsageError

type Array = Any  # a NumPy array on the CPU, or a PyTorch tensor on a GPU


class Device:
    """The CPU. `namespace` is the module whose functions take this device's arrays."""

    name, is_gpu = "cpu", False
    namespace: Any = np

    def upload(self, array: Array, dtype: type | None = None) -> Array:
        """Return `array` on this device, copying it only if its device or `dtype` differs."""
        return np.asarray(array, dtype)

    def download(self, array: Array) -> np.ndarray:
        return array

    def get_available_bytes(self) -> int:
        return psutil.virtual_memory().available

    def compute_cholesky_factor(self, matrix: Array) -> Array:
        """Return the lower triangular factor, or raise `LinAlgError` if `matrix` is not positive definite."""
        return linalg.cholesky(matrix, lower=True, check_finite=False)

    def solve_triangular(self, factor: Array, columns: Array, transpose: bool = False) -> Array:
        """Return inv(`factor`) @ `columns` for a lower triangular `factor`, or for its transpose."""
        return linalg.solve_triangular(factor, columns, int(transpose), lower=True, check_finite=False)


class TorchDevice(Device):
    """The GPU that PyTorch calls `name`."""

    is_gpu = True

    def __init__(self, name: str) -> None:
        import torch

        self.name, self.namespace = name, torch

    def upload(self, array: Array, dtype: type | None = None) -> Array:
        if isinstance(array, np.ndarray):  # PyTorch takes neither negative strides nor read-only arrays
            array = self.namespace.from_numpy(np.require(array, requirements=("C", "W")))
        return array.to(self.name).to(getattr(self.namespace, dtype.__name__) if dtype else array.dtype)

    def download(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def get_available_bytes(self) -> int:
        self.namespace.cuda.empty_cache()  # cached blocks would count as used
        return self.namespace.cuda.mem_get_info(self.name)[0]

    def compute_cholesky_factor(self, matrix: Array) -> Array:
        factor, failed_order = self.namespace.linalg.cholesky_ex(matrix)
        if failed_order:
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return factor

    def solve_triangular(self, factor: Array, columns: Array, transpose: bool = False) -> Array:
        return self.namespace.linalg.solve_triangular(factor.T if transpose else factor, columns, upper=transpose)


CPU = Device()


def resolve_device(name: str) -> Device:
    """Return the device `name`: "cpu", "cuda", "cuda:N", or "auto", which is CUDA if PyTorch finds it."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(name)):
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, got {name!r}")
    if name == "cpu":
        return CPU
    if name == "auto":
        return resolve_device_or_cpu("cuda")
    try:
        import torch
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"device={name}", "train") from error
    if int(name.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UsageError(f"PyTorch finds no device {name}; install its CUDA build, or set device to cpu")
    return TorchDevice(name)


def resolve_device_or_cpu(name: str) -> Device:
    """Return the device `name`, or the CPU if it is absent, so that a model fitted on a GPU predicts anywhere."""
    with suppress(UsageError, MissingExtraError):
        return resolve_device(name)
    return CPU
