"""The one container that every model is saved in: a zip of a manifest and named payloads."""

import json
import os
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from digitlens import __version__
from digitlens.errors import ModelError
from digitlens.storage.files import StrPath, atomic_write

MODEL_FORMAT = "digitlens-model"
MODEL_VERSION = 1
FLOAT_PAYLOAD, INT8_PAYLOAD = "network.onnx", "int8.onnx"  # a trainable network and its quantised copy
MAX_MODEL_BYTES = 8 << 30
MAX_MANIFEST_BYTES = 16 << 20
_MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True, slots=True)
class ModelFile:
    """A loaded container: its kind, its metadata and its named payloads."""

    source: str
    kind: str
    metadata: dict[str, Any]
    payloads: dict[str, bytes]

    def get_payload(self, name: str) -> bytes:
        if name not in self.payloads:
            raise ModelError(f"the model is damaged ({name} is missing); copy or make it again", source=self.source)
        return self.payloads[name]


def write_model(
    path: StrPath,
    kind: str,
    metadata: Mapping[str, Any],
    payloads: Mapping[str, bytes],
    *,
    inputs: Iterable[StrPath] = (),
    compress: bool = False,
) -> None:
    """Save a model. `compress` is off by default, since weights compress poorly and would load more slowly."""
    if _MANIFEST_NAME in payloads:
        raise ValueError(f"a payload can't be named {_MANIFEST_NAME}")
    if sum(map(len, payloads.values())) > MAX_MODEL_BYTES:
        raise _build_size_error(path)
    manifest = {
        "format": MODEL_FORMAT,
        "version": MODEL_VERSION,
        "written_by": __version__,
        "kind": kind,
        "metadata": dict(metadata),
    }
    compression = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with atomic_write(path, inputs=inputs) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_MANIFEST_NAME: json.dumps(manifest, indent=1).encode(), **payloads}.items():
            # A bare ZipInfo has a fixed date, so equal models are equal files.
            archive.writestr(zipfile.ZipInfo(name), content, compression)


def read_model(path: StrPath, kind: str | None = None, *, only: Collection[str] | None = None) -> ModelFile:
    """Load a model, which must be of `kind` if given. `only` names the payloads to load; `()` loads none."""
    try:
        with Path(path).open("rb") as file:
            return _read_archive(file, os.fspath(path), kind, only)
    except OSError as error:
        raise ModelError(f"{error.strerror}; give the path of a model file", source=path) from error


def _read_archive(file: BinaryIO, source: str, kind: str | None, only: Collection[str] | None) -> ModelFile:
    if file.read(2) != b"PK":
        raise _build_format_error(source)
    try:
        with zipfile.ZipFile(file) as archive:
            _check_members(archive, source)
            manifest = json.loads(_read_member(archive, _MANIFEST_NAME))
            _check_manifest(manifest, source, kind)
            names = [name for name in archive.namelist() if name != _MANIFEST_NAME and (only is None or name in only)]
            payloads = {name: _read_member(archive, name) for name in names}
    except ModelError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise ModelError("the model is damaged or truncated; copy or make it again", source=source) from error
    return ModelFile(source, manifest["kind"], manifest["metadata"], payloads)


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    # With a size, zipfile never inflates more than the header declares.
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _check_members(archive: zipfile.ZipFile, source: str) -> None:
    members = archive.infolist()
    if _MANIFEST_NAME not in archive.namelist():
        raise _build_format_error(source)
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("unsupported compression method")
    payload_bytes = sum(member.file_size for member in members if member.filename != _MANIFEST_NAME)
    if payload_bytes > MAX_MODEL_BYTES or archive.getinfo(_MANIFEST_NAME).file_size > MAX_MANIFEST_BYTES:
        raise _build_size_error(source)


def _check_manifest(manifest: Any, source: str, kind: str | None) -> None:
    if not isinstance(manifest, dict) or manifest.get("format") != MODEL_FORMAT:
        raise _build_format_error(source)
    if isinstance(manifest.get("version"), int) and manifest["version"] > MODEL_VERSION:
        raise ModelError(
            f"the model was saved by a newer digitlens than {__version__}; upgrade digitlens", source=source
        )
    field_types = {"version": int, "kind": str, "metadata": dict}
    if not all(isinstance(manifest.get(name), expected_type) for name, expected_type in field_types.items()):
        raise ValueError("incomplete manifest")
    if kind is not None and manifest["kind"] != kind:
        raise ModelError(f"this is a {manifest['kind']!r} model; give a {kind!r} model", source=source)


def _build_format_error(source: StrPath) -> ModelError:
    return ModelError("not a digitlens model; make one with 'digitlens train' or 'digitlens teach'", source=source)


def _build_size_error(source: StrPath) -> ModelError:
    return ModelError(
        f"the model is over the limit of {MAX_MODEL_BYTES >> 30} GB "
        f"({MAX_MANIFEST_BYTES >> 20} MB for its manifest); train a smaller one",
        source=source,
    )
