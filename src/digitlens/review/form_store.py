"""The forms of a work directory. Each has a numbered directory with its image and its form file."""

import re
import shutil
import threading
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, BinaryIO

from digitlens import images
from digitlens.corrections.pages import find_form_path, find_run_form_path, find_stored_form_path, get_form_directory
from digitlens.corrections.store import ConflictError, MetadataKey, NotFoundError, ReviewStore
from digitlens.document.records import Page
from digitlens.errors import InputError
from digitlens.forms.definition import Form, load_form, parse_form, save_form
from digitlens.forms.reading import FormReader
from digitlens.reader.pipeline import Reader
from digitlens.review.image_encoding import encode_png
from digitlens.storage import write_bytes
from digitlens.storage.fingerprints import compute_digest

_IMAGE_FILE_NAME = "reference.png"
_MAX_NAME_LENGTH = 255
_MAX_STEM_LENGTH = 50


@dataclass(frozen=True, slots=True)
class StoredForm:
    """`width` and `height` are those of the form's image. `path` is the form file, or None until it is saved."""

    id: int
    name: str
    width: int
    height: int
    path: str | None

    @property
    def file_stem(self) -> str:
        """`name` as a portable file name, without an image's suffix."""
        stem = re.sub(r"\.(png|jpe?g|tiff?|pdf|webp|heic|bmp|jp2)$", "", self.name, flags=re.IGNORECASE)
        return "-".join(re.findall(r"\w+", stem))[:_MAX_STEM_LENGTH] or "form"


class FormStore:
    def __init__(self, store: ReviewStore) -> None:
        self._store, self._save_lock = store, threading.Lock()

    def list_forms(self) -> list[StoredForm]:
        return [
            StoredForm(form_id, name, width, height, None if path is None else str(path))
            for form_id, name, width, height in self._load_entries()
            for path in [find_stored_form_path(self._store, form_id)]
        ]

    def get_form(self, form_id: int) -> StoredForm:
        for form in self.list_forms():
            if form.id == form_id:
                return form
        raise NotFoundError(f"there is no form {form_id} in the work directory; reload to list the current forms")

    def create_form(self, file: IO[bytes], name: str) -> StoredForm:
        """Create a form without a definition, whose image is the first page of `file`."""
        pixels = images.frame(file, name=name, password=self._store.password).pixels
        height, width = pixels.shape[:2]
        content = encode_png(pixels)
        with self._store.transaction():
            entries = self._load_entries()
            form_id = max((entry[0] for entry in entries), default=0) + 1
            while get_form_directory(self._store, form_id).exists():
                form_id += 1
            write_bytes(get_form_directory(self._store, form_id) / _IMAGE_FILE_NAME, content)
            self._store.set_metadata(MetadataKey.FORMS, [*entries, (form_id, name, width, height)])
        return self.get_form(form_id)

    def rename_form(self, form_id: int, name: str) -> None:
        """Set the display name. A form file that exists keeps its path, to which scripts may refer."""
        if not (name := name.strip()) or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
            raise InputError(f"name must have 1 to {_MAX_NAME_LENGTH} printable characters, got {name!r}")
        with self._store.transaction():
            form = self.get_form(form_id)
            entry = [form_id, name, form.width, form.height]
            self._store.set_metadata(MetadataKey.FORMS, [entry if e[0] == form_id else e for e in self._load_entries()])

    def delete_form(self, form_id: int) -> None:
        """Delete the form and its files. Raise ConflictError if pages are read with it."""
        with self._store.transaction():
            form = self.get_form(form_id)
            used_paths = [find_form_path(self._store, record) for record in self._store.list_uploaded_pages()]
            if form.path and Path(form.path) in (*used_paths, find_run_form_path(self._store)):
                raise ConflictError("pages are read with this form; remove them first", source=form.name)
            self._store.set_metadata(MetadataKey.FORMS, [e for e in self._load_entries() if e[0] != form_id])
        shutil.rmtree(get_form_directory(self._store, form_id))

    def get_image_path(self, form_id: int) -> Path:
        return get_form_directory(self._store, self.get_form(form_id).id) / _IMAGE_FILE_NAME

    def get_definition_path(self, form_id: int) -> Path:
        form = self.get_form(form_id)
        if form.path is None:
            raise InputError("the form has no fields yet; draw some and save it", source=form.name)
        return Path(form.path)

    def load_definition(self, form_id: int) -> tuple[dict[str, Any], str]:
        """Return the form file's current content, or {} if it was never saved, and its revision."""
        with self._save_lock:
            form = self.get_form(form_id)
            return load_form(form.path).model_dump(exclude_defaults=True) if form.path else {}, _get_revision(form)

    def save_definition(self, form_id: int, definition: Mapping[str, Any], reader: Reader, revision: str | None) -> str:
        """Replace the form file with `definition`, and return its new revision.

        Nothing changes if `reader` cannot use it, or if `revision` is given and is no longer the file's.
        """
        with self._open_draft(form_id, definition, reader) as (form, _), self._save_lock:
            stored = self.get_form(form_id)
            if revision not in (None, _get_revision(stored)):
                cause = "it was changed elsewhere after you opened it; open it again, and repeat your changes"
                raise ConflictError(cause, source=stored.name)
            save_form(form, stored.path or get_form_directory(self._store, form_id) / f"{stored.file_stem}.toml")
            return _get_revision(self.get_form(form_id))

    def read_preview(
        self, form_id: int, definition: Mapping[str, Any], reader: Reader, frame: images.PageImage
    ) -> Page:
        """Read `frame` with `definition`, which is not saved."""
        with self._open_draft(form_id, definition, reader) as (_, form_reader):
            return form_reader.read_frame(frame)

    def write_zip(self, form_id: int, file: BinaryIO) -> None:
        """Write the form file and its reference image, if it has one, to `file`. Both are named after the form."""
        stem, path = self.get_form(form_id).file_stem, self.get_definition_path(form_id)
        form = load_form(path)
        with zipfile.ZipFile(file, "w") as archive, TemporaryDirectory() as directory:
            for reference_path in form.list_reference_files(path):
                form = form.model_copy(update={"reference": stem + reference_path.suffix})
                archive.write(reference_path, form.reference)
            save_form(form, temporary_path := Path(directory, f"{stem}.toml"))
            archive.write(temporary_path, temporary_path.name)

    @contextmanager
    def _open_draft(
        self, form_id: int, definition: Mapping[str, Any], reader: Reader
    ) -> Iterator[tuple[Form, FormReader]]:
        """Validate `definition`. The form's image is its reference, unless it has only tables without a box."""
        stored = self.get_form(form_id)
        form = parse_form(
            {**definition, "reference": _IMAGE_FILE_NAME if _has_boxes(definition) else None}, stored.name
        )
        with TemporaryDirectory() as directory:
            path = Path(directory, f"{stored.file_stem}.toml")
            reference = form.reference and str(self.get_image_path(form_id))
            save_form(form.model_copy(update={"reference": reference}), path)
            try:
                form_reader = FormReader(path, reader)
            except InputError as error:
                raise InputError(error.cause, source=stored.name) from error
            yield form, form_reader

    def _load_entries(self) -> list[list[Any]]:
        """Return the id, name, width and height of each form."""
        return self._store.get_metadata(MetadataKey.FORMS) or []


def _get_revision(form: StoredForm) -> str:
    return compute_digest(form.path) if form.path else "unsaved"


def _has_boxes(definition: Mapping[str, Any]) -> bool:
    tables = definition.get("tables")
    is_structural = isinstance(tables, list) and all(isinstance(t, dict) and "box" not in t for t in tables)
    return bool(definition.get("fields")) or not is_structural
