"""Discovery of labelled images, from label tables and sidecar transcription files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from digitlens.errors import InputError
from digitlens.images import SUFFIXES, find_images
from digitlens.storage import StrPath
from digitlens.teaching.label_files import read_label_table, read_transcription_variants
from digitlens.teaching.records import Skipped, TranscribedImage

_TABLE_NAMES = ("truth.tsv", "truth.csv")
_SIDECAR_SUFFIXES = (".gt.txt", ".txt", ".csv", ".tsv")  # in order of preference
# The minus sign and the full-width forms.
_CHARACTER_REPLACEMENTS = {ord("\N{MINUS SIGN}"): ord("-")} | {code + 0xFEE0: code for code in range(33, 127)}


@dataclass
class LabelledInputs:
    items: list[TranscribedImage] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    test_row_count: int = 0
    files: list[Path] = field(default_factory=list)  # every input, which no output may replace


def find_labelled_images(sources: Sequence[StrPath], include_test: bool = False) -> LabelledInputs:
    """Collect the labelled images in `sources`: directories, label tables, and images.

    An image may be followed by its transcription file. Rows whose split is `test` are excluded unless `include_test`.
    """
    collector, paths = _InputCollector(include_test), [Path(source) for source in sources]
    if missing := next((path for path in paths if not path.exists()), None):
        raise InputError("no such file or directory; check the path", source=missing)
    images = {
        path: list(collector.find_sidecars(path))
        for path in paths
        if path.suffix.lower() in SUFFIXES and path.is_file()
    }
    explicit_paths, paired_texts = set(paths), {text for texts in images.values() for text in texts}
    images_by_table: dict[Path, set[Path]] = defaultdict(set)  # the images to take from each table
    for path, next_path in zip(paths, [*paths[1:], None], strict=False):
        if path.is_dir():
            collector.add_directory(path)
        elif path in images:
            texts = [text for text in images[path] if text in explicit_paths]
            if not texts and next_path and next_path not in paired_texts and _is_transcription(next_path):
                paired_texts.add(next_path)
                texts = [next_path]
            text = next(iter(texts + images[path]), None)
            if text is None and (table := collector.find_table(path.parent)):
                images_by_table[table].add(path)
            else:
                collector.add_pair(path, text)
        elif path not in paired_texts:
            collector.add_table(path)
    for table, selected_images in images_by_table.items():
        if table not in explicit_paths:
            collector.add_table(table, selected_images)
    return collector.inputs


def _is_transcription(path: Path) -> bool:
    return path.name.lower().endswith(_SIDECAR_SUFFIXES) and path.name.lower() not in _TABLE_NAMES


class _InputCollector:
    def __init__(self, include_test: bool) -> None:
        self.inputs, self._include_test = LabelledInputs(), include_test
        self._listings: dict[Path, dict[str, Path]] = {}
        self._pages_by_image: dict[Path, list[list[str]]] = {}

    def _find_file(self, directory: Path, name: str) -> Path | None:
        """Return the file `name` in `directory`, matched case-insensitively if there is no exact match."""
        if directory not in self._listings:
            entries = sorted(directory.iterdir()) if directory.is_dir() else []
            self._listings[directory] = {_fold_name(entry.name): entry for entry in entries} | {
                e.name: e for e in entries
            }
        return self._listings[directory].get(name) or self._listings[directory].get(_fold_name(name))

    def find_sidecars(self, image: Path) -> Iterator[Path]:
        # kraken and Tesseract also pair a.bin.png and a.nrm.png with a.gt.txt.
        stems = re.sub(r"\.(bin|nrm)$", "", image.stem), image.stem, image.name
        return filter(
            None, (self._find_file(image.parent, stem + suffix) for suffix in _SIDECAR_SUFFIXES for stem in stems)
        )

    def find_table(self, directory: Path) -> Path | None:
        return next(filter(None, (self._find_file(directory, name) for name in _TABLE_NAMES)), None)

    def add_directory(self, directory: Path) -> None:
        """Add the images in and below `directory`. A label table applies to its whole subtree."""
        tables = {directory: self.find_table(directory)}
        for image in [] if tables[directory] else map(Path, find_images(directory)):
            ancestors = [directory / parent for parent in reversed(image.relative_to(directory).parents)]
            if table_directory := next((ancestor for ancestor in ancestors if self.find_table(ancestor)), None):
                tables[table_directory] = self.find_table(table_directory)
            else:
                self.add_pair(image, next(self.find_sidecars(image), None))
        for table in filter(None, tables.values()):
            self.add_table(table)

    def add_pair(self, image: Path, transcription: Path | None) -> None:
        self.inputs.files += filter(None, [image, transcription])
        if transcription is None:
            self._add_skipped(image, f"it has no transcription; write one in {image.stem}.gt.txt")
            return
        try:
            self._add_image(image, *read_transcription_variants(transcription))
        except InputError as error:
            self._add_skipped(image, str(error), failed=True)

    def add_table(self, table: Path, selected_images: set[Path] | None = None) -> None:
        self.inputs.files.append(table)
        unlisted = set(selected_images or ())
        for line_number, name, text, split in read_label_table(table):
            image_path = table.parent / name.replace("\\", "/")
            image = self._find_file(image_path.parent, image_path.name) if name else None
            self.inputs.files += filter(None, [image])
            if selected_images and image not in selected_images:
                continue
            unlisted -= {image}
            if split == "test" and not self._include_test:
                self.inputs.test_row_count += 1
            elif image is None:
                self._add_skipped(
                    f"{table}: line {line_number}", f"there is no image {name!r}; check its name", failed=True
                )
            else:
                self._add_image(image, text.replace("\\n", "\n").replace("\\f", "\f"))
        for image in sorted(unlisted):
            self._add_skipped(image, f"it isn't in {table.name}; add a row for it")

    def _add_image(self, image: Path, text: str, alternative_text: str = "") -> None:
        """Add `image` with its transcription `text`, and with `alternative_text` if its commas are ambiguous."""
        pages = _split_pages(text)
        if not any(line for page in pages for line in page):
            self._add_skipped(image, "its transcription is empty; write what the image shows")
        elif (previous_pages := self._pages_by_image.setdefault(image.resolve(), pages)) is pages:
            self.inputs.items.append(
                TranscribedImage(image, pages, _split_pages(alternative_text) if alternative_text else ())
            )
        elif previous_pages != pages:
            self.inputs.items = [item for item in self.inputs.items if item.pages is not previous_pages]
            self._add_skipped(image, "it has two different transcriptions; keep the right one")

    def _add_skipped(self, source: Path | str, reason: str, failed: bool = False) -> None:
        self.inputs.skipped.append(Skipped(str(source), reason, failed))


def _split_pages(text: str) -> list[list[str]]:
    return [[_normalise_line(line) for line in page.splitlines()] for page in text.rstrip().split("\f")]


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _normalise_line(line: str) -> str:
    """Normalise the characters and whitespace of `line` to those that the reader outputs."""
    line = "".join(c for c in unicodedata.normalize("NFC", line) if unicodedata.category(c) != "Cf")
    return " ".join(re.sub(r"(?<=\d)·(?=\d)", ".", line.translate(_CHARACTER_REPLACEMENTS)).split())
