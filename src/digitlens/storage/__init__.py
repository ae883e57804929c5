"""Files on disk: atomic writes and the model container. Submodules wrap SQLite and ONNX Runtime."""

from digitlens.storage.files import (
    TEMPORARY_FILE_PATTERN,
    StrPath,
    atomic_write,
    check_output,
    read_text,
    refuse_overwrite,
    write_bytes,
    write_text,
)
from digitlens.storage.models import MAX_MODEL_BYTES, ModelFile, read_model, write_model

__all__ = [
    "MAX_MODEL_BYTES",
    "TEMPORARY_FILE_PATTERN",
    "ModelFile",
    "StrPath",
    "atomic_write",
    "check_output",
    "read_model",
    "read_text",
    "refuse_overwrite",
    "write_bytes",
    "write_model",
    "write_text",
]
