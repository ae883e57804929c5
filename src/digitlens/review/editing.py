"""A reviewer's actions on one page: decisions, grid repairs, undo and redo. Each is on disk when it returns."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from digitlens.batch import ReadOptions
from digitlens.corrections import runs
from digitlens.corrections.grids import apply_grid_edits
from digitlens.corrections.items import Decision, GridEdit, ReviewedPage, classify_decision
from digitlens.corrections.page_records import PageRecord
from digitlens.corrections.pages import apply_and_count_edits, apply_stored_edits, ensure_digest
from digitlens.corrections.spatial_index import are_nested
from digitlens.corrections.store import ConflictError, ReviewStore
from digitlens.document.records import Box, Page
from digitlens.errors import InputError
from digitlens.reader.pipeline import Reader
from digitlens.review.audit import invalidate_audit
from digitlens.review.cell_reading import CellReader
from digitlens.review.grid_repair import GridOperation, repair_grid
from digitlens.review.pages import load_page_image, load_reading

MAX_TEXT_LENGTH = 200


class EditResult(NamedTuple):
    """The page after an action. `focus` is the box to show next, and `description` says what undo or redo did."""

    reviewed_page: ReviewedPage
    focus: Box | None = None
    description: str | None = None


def load_reviewed_page(store: ReviewStore, page_id: int) -> ReviewedPage:
    with store.transaction():
        record = store.get_page(page_id)
        return apply_and_count_edits(store, record, load_reading(store, record))


def add_decisions(store: ReviewStore, page_id: int, decisions: Sequence[Decision]) -> ReviewedPage:
    """Record `decisions` as one action, and return the updated page. Whitespace is normalised."""
    record = ensure_digest(store, store.get_page(page_id))
    decisions = [Decision(box, " ".join(text.split())) for box, text in decisions]
    reading = load_reading(store, record)
    for decision in decisions:
        _validate_decision(decision, reading, record.name)
    return _save_action(store, record, decisions)


def apply_grid_operation(
    store: ReviewStore, page_id: int, operation: GridOperation, reader: Reader, options: ReadOptions
) -> EditResult:
    """Apply `operation`, and read the cells that it reshapes again. Deleting cells deletes their values."""
    record = ensure_digest(store, store.get_page(page_id))
    reading, earlier_edits = load_reading(store, record), store.list_grid_edits(record)
    page = apply_grid_edits(reading, earlier_edits)
    cell_reader = CellReader(page, partial(load_page_image, store, record), reader, options)
    edit, removed_boxes, focus = repair_grid(page, operation, cell_reader)
    kept_boxes = {cell.box for table in edit.content.tables for cell in table.cells}
    kept_boxes |= {value.box for value in edit.content.values}
    earlier_boxes = [box for earlier in earlier_edits for box in earlier.edited_boxes if box in kept_boxes]
    edit = edit._replace(edited_boxes=[*earlier_boxes, *edit.edited_boxes])
    with store.transaction():
        if store.list_grid_edits(record) != earlier_edits:
            raise ConflictError("the table was changed in another tab; reload the page", source=record.name)
        items = apply_stored_edits(store, record, reading).items if removed_boxes else []
        deletions = [Decision(item.box, "") for item in items if item.text and item.box in removed_boxes]
        invalidate_audit(store, page_id)
        return EditResult(_save_action(store, record, deletions, edit, operation.description), focus)


def toggle_action(store: ReviewStore, page_id: int, *, redo: bool) -> EditResult:
    """Undo the page's latest action or, with `redo`, restore the one that was undone last."""
    with store.transaction():
        record, before = store.get_page(page_id), load_reviewed_page(store, page_id)
        if not (action := store.toggle_action(record, is_undone=redo)):
            raise InputError(f"there is nothing to {'redo' if redo else 'undo'} on this page", source=record.name)
        runs.mark_page_changed(store, record)
        after = load_reviewed_page(store, page_id)
    if action.description:
        return EditResult(after, None, action.description)
    box = action.boxes[0]
    if len(action.boxes) > 1:
        return EditResult(after, box, f"accept {len(action.boxes)} values")
    old_text, new_text = (_find_text(page, box) for page in ((before, after) if redo else (after, before)))
    return EditResult(after, box, _describe_change(old_text, new_text))


def _validate_decision(decision: Decision, page: Page, source: str) -> None:
    box, text = decision
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"text must have at most {MAX_TEXT_LENGTH} characters, got {len(text)}", source=source)
    if not text.isprintable():
        raise InputError(f"text must have only printable characters, got {text!r}", source=source)
    if not (0 <= box.left < box.right <= page.width and 0 <= box.top < box.bottom <= page.height):
        cause = f"box must be non-empty and within the {page.width} x {page.height} page, got {list(box)}"
        raise InputError(cause, source=source)


def _save_action(
    store: ReviewStore,
    record: PageRecord,
    decisions: Sequence[Decision],
    grid_edit: GridEdit | None = None,
    description: str = "",
) -> ReviewedPage:
    file_size = (store.directory / record.source.path).stat().st_size
    with store.transaction():
        store.add_action(record, file_size, decisions, grid_edit, description)
        runs.mark_page_changed(store, record)
        return load_reviewed_page(store, record.id)


def _find_text(page: ReviewedPage, box: Box) -> str:
    return " ".join(item.text for item in page.items if item.text and are_nested(item.box, box))


def _describe_change(old_text: str, new_text: str) -> str:
    return {
        "accepted": f"accept {old_text or 'a blank'}",
        "corrected": f"change {old_text} to {new_text}",
        "added": f"add {new_text}",
        "deleted": f"delete {old_text}",
    }[classify_decision(old_text, new_text)]
