"""Routes for uploads, pages, decisions, audits and exports."""

import json
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Body, Form, Query, Request, Response, UploadFile

from digitlens import output
from digitlens.corrections.items import ReviewedPage
from digitlens.corrections.page_records import UploadOptions
from digitlens.corrections.pages import find_form_path
from digitlens.corrections.store import PageOrder, ReviewStore
from digitlens.document.records import Box
from digitlens.review import audit, editing, exports
from digitlens.review.pages import has_reading, load_page_image
from digitlens.web.dependencies import (
    SQLITE_MAX_INTEGER,
    OptionalQueryId,
    PathId,
    SchedulerDependency,
    WorkspaceDependency,
    allow_form_fields,
    get_upload_name,
)
from digitlens.web.responses import build_file_response, open_response_buffer
from digitlens.web.review_schemas import DecisionRequest, GridRequest, PageDetail, PageSummary

router = APIRouter(tags=["Review"])


@router.post("/uploads", status_code=202, dependencies=[allow_form_fields("file", "table", "words", "pattern", "form")])
def add_upload(
    workspace: WorkspaceDependency,
    file: UploadFile,
    table: Annotated[bool, Form()] = False,
    words: Annotated[bool, Form()] = False,
    pattern: Annotated[str | None, Form()] = None,
    form: Annotated[int | None, Form()] = None,
) -> PageSummary:
    """Store a file, queue its pages for reading, and return the first."""
    options = UploadOptions(table, words, pattern, form)
    return PageSummary.from_record(workspace.add_upload(file.file, get_upload_name(file), options))


@router.get("/pages")
def list_pages(
    workspace: WorkspaceDependency,
    order: PageOrder = "doubt",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=SQLITE_MAX_INTEGER)] = 0,
) -> list[PageSummary]:
    return [PageSummary.from_record(record) for record in workspace.store.list_pages(order, limit, offset)]


@router.get("/pages/next")
def find_next_page(
    workspace: WorkspaceDependency, order: PageOrder = "doubt", after: OptionalQueryId = None
) -> PageSummary | None:
    """Return the first page with doubtful values that follows page `after`, wrapping around, or null."""
    record = workspace.store.find_next_doubtful_page(order, after)
    return None if record is None else PageSummary.from_record(record)


@router.get("/pages/{id}", response_model_exclude_defaults=True)
def get_page(workspace: WorkspaceDependency, id: PathId) -> PageDetail:
    store = workspace.store
    is_read = has_reading(store, store.get_page(id))
    return _build_page_detail(store, id, editing.load_reviewed_page(store, id) if is_read else None)


@router.get("/pages/{id}/image", response_class=Response)
async def get_page_image(
    request: Request, workspace: WorkspaceDependency, scheduler: SchedulerDependency, id: PathId
) -> Response:
    """Return the page's image, downscaled if it is very large."""
    store = workspace.store
    return await scheduler.build_image_response(request, lambda: load_page_image(store, store.get_page(id)))


@router.delete("/pages/{id}", status_code=204)
def delete_upload(workspace: WorkspaceDependency, id: PathId) -> None:
    """Delete the upload that contains this page, and the decisions on it."""
    workspace.delete_upload(id)


@router.post("/pages/{id}/decisions", response_model_exclude_defaults=True)
def add_decision(workspace: WorkspaceDependency, id: PathId, decision: DecisionRequest) -> PageDetail:
    """Accept, correct, add or delete a value. The decision is on disk before the response is sent."""
    return add_decisions(workspace, id, [decision])


@router.post("/pages/{id}/decisions/batch", response_model_exclude_defaults=True)
def add_decisions(
    workspace: WorkspaceDependency, id: PathId, decisions: Annotated[list[DecisionRequest], Body(min_length=1)]
) -> PageDetail:
    """Record several decisions as one action, which is undone as a whole."""
    reviewed_page = editing.add_decisions(workspace.store, id, [decision.to_decision() for decision in decisions])
    return _build_page_detail(workspace.store, id, reviewed_page)


@router.post("/pages/{id}/grid", response_model_exclude_defaults=True)
def repair_grid(workspace: WorkspaceDependency, id: PathId, operation: GridRequest) -> PageDetail:
    """Change a table's rows, columns or header, and read the reshaped cells again."""
    options = workspace.get_page_options(workspace.store.get_page(id))
    result = editing.apply_grid_operation(workspace.store, id, operation.to_operation(), workspace.reader, options)
    return _build_page_detail(workspace.store, id, *result)


@router.delete("/pages/{id}/decisions/last", response_model_exclude_defaults=True)
def undo_action(workspace: WorkspaceDependency, id: PathId) -> PageDetail:
    return _build_page_detail(workspace.store, id, *editing.toggle_action(workspace.store, id, redo=False))


@router.post("/pages/{id}/decisions/redo", response_model_exclude_defaults=True)
def redo_action(workspace: WorkspaceDependency, id: PathId) -> PageDetail:
    return _build_page_detail(workspace.store, id, *editing.toggle_action(workspace.store, id, redo=True))


def _build_page_detail(
    store: ReviewStore,
    page_id: int,
    reviewed_page: ReviewedPage | None,
    focus: Box | None = None,
    description: str | None = None,
) -> PageDetail:
    record = store.get_page(page_id)
    detail = PageDetail(
        summary=PageSummary.from_record(record),
        has_form=find_form_path(store, record) is not None,
        can_undo=store.has_action(record, is_undone=False),
        can_redo=store.has_action(record, is_undone=True),
        focus=focus,
        description=description,
    )
    if reviewed_page:
        detail.set_page(reviewed_page)
    return detail


@router.get("/audit")
def get_audit(workspace: WorkspaceDependency) -> audit.AuditProgress:
    return audit.compute_audit_progress(workspace.store)


@router.post("/audit")
def start_audit(
    workspace: WorkspaceDependency, size: Annotated[int, Query(ge=1, le=audit.MAX_SAMPLE_SIZE)] = 50
) -> audit.AuditProgress:
    """Draw a new random sample of `size` unflagged values."""
    return audit.start_audit(workspace.store, size)


@router.get("/export", response_class=Response)
def export_results(
    workspace: WorkspaceDependency,
    format: output.Format = "text",
    layout: output.Layout = "numbers",
    page: OptionalQueryId = None,
    alone: bool = False,
    loose: Annotated[bool, Query(description="Add a table of each page's numbers outside its tables.")] = False,
) -> Response:
    """Export all corrected pages, or with `alone` only `page`. The `form` layout covers the pages of its form.

    The header `Digitlens-Omitted` counts, as JSON, what the format and layout have left out.
    """
    with open_response_buffer() as buffer:
        request = exports.ExportRequest(format, layout, page, alone, loose)
        omissions = exports.export_results(workspace.store, buffer, request)
        response = build_file_response(buffer, "application/octet-stream", f"digitlens{output.SUFFIXES[format]}")
    response.headers["Digitlens-Omitted"] = json.dumps(asdict(omissions))
    return response
