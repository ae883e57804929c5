"""Read numbers from images, and train and compare digit classifiers."""

import os
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from digitlens.classifiers.saving import load, save
    from digitlens.document import Page
    from digitlens.errors import DigitlensError
    from digitlens.evaluation.comparison import compare
    from digitlens.evaluation.data_check import check_data
    from digitlens.evaluation.tuning import tune
    from digitlens.exporting import export
    from digitlens.reader.pipeline import Reader, read

__version__ = "0.1.0"
__all__ = [
    "DigitlensError",
    "Page",
    "Reader",
    "__version__",
    "check_data",
    "compare",
    "export",
    "load",
    "read",
    "save",
    "tune",
]

# ONNX Runtime stores a device id and starts uploading telemetry unless this is set when it is imported.
# Every process that runs any digitlens module, a worker included, runs this line first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Names and submodules are imported on first access, so that `--help` and `read` load only the libraries they use.
_DEFINING_MODULES = {
    "DigitlensError": "errors",
    "Page": "document",
    "Reader": "reader.pipeline",
    "check_data": "evaluation.data_check",
    "compare": "evaluation.comparison",
    "export": "exporting",
    "load": "classifiers.saving",
    "read": "reader.pipeline",
    "save": "classifiers.saving",
    "tune": "evaluation.tuning",
}


def __getattr__(name: str) -> Any:
    if name in _DEFINING_MODULES:
        return getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)
    return _import_submodule(__name__, name)


def _import_submodule(package_name: str, name: str) -> ModuleType:
    if not name.isidentifier() or name.startswith("_") or find_spec(f"{package_name}.{name}") is None:
        raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
    return import_module(f"{package_name}.{name}")


class _RootPackage(ModuleType):
    """Extends import on access to subpackages, so that `digitlens.forms.reading` needs only `import digitlens`."""

    def __setattr__(self, name: str, value: object) -> None:
        # The import system binds each subpackage here, whichever statement imported it.
        if isinstance(value, ModuleType) and value.__package__ == f"{__name__}.{name}":
            vars(value).setdefault("__getattr__", partial(_import_submodule, value.__name__))
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle, which Dask and joblib use, pickles only plain modules by reference.
        return import_module, (__name__,)


sys.modules[__name__].__class__ = _RootPackage
