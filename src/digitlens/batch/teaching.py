"""Fine-tuning on the results of a stored run, which needs no labels."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from digitlens.batch.journal import JOURNAL_NAME, Journal, open_journal
from digitlens.corrections.runs import iterate_corrected_results
from digitlens.corrections.store import DATABASE_NAME, ReviewStore
from digitlens.document.records import Failure, Page
from digitlens.errors import InputError
from digitlens.forms.definition import load_form
from digitlens.storage import StrPath, fingerprints, read_model
from digitlens.teaching.records import FineTuningReport, Skipped
from digitlens.teaching.run_labels import select_reliable_values
from digitlens.teaching.teach import teach_located_pages
from digitlens.teaching.transcriptions import LabelledInputs

__all__ = ["teach_from_run"]


def teach_from_run(
    directory: StrPath, output: StrPath, *, base_model: StrPath | None = None, **options: Any
) -> FineTuningReport:
    """Fine-tune on the corrected, confirmed and most confident values of the run in `directory`.

    `base_model` defaults to the recogniser that the run used. `options` are `seconds`, `steps`, `seed`, `on_progress`
    and `on_skip`, as for `teach`.
    """
    directory = Path(directory)
    inputs = LabelledInputs(
        files=[path for name in (JOURNAL_NAME, DATABASE_NAME) if (path := directory / name).exists()]
    )
    with open_journal(directory) as journal:
        settings = journal.get_metadata("settings") or {}
        form = load_form(settings["form"]) if settings.get("form") else None
        pages = select_reliable_values(_iterate_pages(directory, journal), form)
        inputs.files += map(Path, [*journal.map_sources_to_paths().values(), *filter(None, [settings.get("form")])])
        changed_paths = {path for path in {page.image for page in pages} if not _is_unchanged(journal, path)}
    reason = "it is missing or has changed since the run; read it again"
    inputs.skipped += [Skipped(str(path), reason, failed=True) for path in sorted(changed_paths)]
    if not pages:
        cause = "nothing to teach from: no value is corrected, confirmed by a check or very confident"
        raise InputError(f"{cause}; review some with 'digitlens serve'", source=directory)
    if not base_model and settings.get("model") and read_model(settings["model"], only=()).kind == "recogniser":
        base_model = settings["model"]
    pages = [page for page in pages if page.image not in changed_paths]
    return teach_located_pages(pages, inputs, output, source=str(directory), base_model=base_model, **options)


def _iterate_pages(directory: Path, journal: Journal) -> Iterator[tuple[Path, Page]]:
    """Yield each page of the run, with any corrections applied, and the path of its file."""
    paths = journal.map_sources_to_paths()
    with ExitStack() as stack:
        results: Iterator[Page | Failure] = (entry.result for entry in journal.entries())
        if (directory / DATABASE_NAME).is_file():
            results = iterate_corrected_results(stack.enter_context(closing(ReviewStore(directory))), journal)
        yield from ((Path(paths[result.source]), result) for result in results if isinstance(result, Page))


def _is_unchanged(journal: Journal, path: Path) -> bool:
    _, fingerprint = journal.get_stamp(str(path))
    return path.is_file() and fingerprints.matches_fingerprint(path, fingerprint)
