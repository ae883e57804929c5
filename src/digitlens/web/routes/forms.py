"""Routes for the form editor."""

import base64
from typing import Annotated, Any

from fastapi import APIRouter, Form, Header, Request, Response, UploadFile
from pydantic import TypeAdapter, ValidationError

from digitlens import images
from digitlens.corrections.overlay import apply_decisions
from digitlens.errors import UsageError
from digitlens.review.form_store import StoredForm
from digitlens.review.image_encoding import encode_for_display
from digitlens.web.dependencies import (
    PathId,
    SchedulerDependency,
    WorkspaceDependency,
    allow_form_fields,
    get_upload_name,
)
from digitlens.web.responses import build_file_response, open_response_buffer
from digitlens.web.review_schemas import FormPreview, NameRequest
from digitlens.web.scheduling import Workload

router = APIRouter(prefix="/forms", tags=["Forms"])


@router.post("", status_code=201, dependencies=[allow_form_fields("file")])
async def create_form(
    request: Request, workspace: WorkspaceDependency, scheduler: SchedulerDependency, file: UploadFile
) -> StoredForm:
    """Create a form whose image is the first page of `file`."""
    return await scheduler.run_call(
        request, Workload.IMAGE, lambda: workspace.forms.create_form(file.file, get_upload_name(file))
    )


@router.post(
    "/preview",
    response_model_exclude_defaults=True,
    dependencies=[allow_form_fields("form", "definition", "file")],
)
async def preview_form(
    request: Request,
    workspace: WorkspaceDependency,
    scheduler: SchedulerDependency,
    form: Annotated[int, Form()],
    definition: Annotated[str, Form(description="The form file as JSON.")],
    file: UploadFile | None = None,
) -> FormPreview:
    """Read the first page of `file`, or else the form's own image, with `definition`. Nothing is stored."""

    def build_preview() -> FormPreview:
        forms = workspace.forms
        source, name = (
            (file.file, get_upload_name(file)) if file else (forms.get_image_path(form), forms.get_form(form).name)
        )
        frame = images.frame(source, name=name, password=workspace.store.password)
        page = forms.read_preview(form, _parse_definition(definition), workspace.reader, frame)
        preview = FormPreview(image=base64.b64encode(encode_for_display(frame.pixels)[0]).decode())
        preview.set_page(apply_decisions(page, []))
        return preview

    return await scheduler.run_call(request, Workload.DOCUMENT_PAGE, build_preview)


def _parse_definition(text: str) -> dict[str, Any]:
    try:
        return TypeAdapter(dict[str, Any]).validate_json(text)
    except ValidationError as error:
        raise UsageError("definition must be a JSON object") from error


@router.get("/{id}")
def get_form_definition(workspace: WorkspaceDependency, response: Response, id: PathId) -> dict[str, Any]:
    """Return the form file as JSON, with its revision as the `ETag`."""
    definition, revision = workspace.forms.load_definition(id)
    response.headers["ETag"] = f'"{revision}"'
    return definition


@router.put("/{id}", status_code=204)
def save_form_definition(
    workspace: WorkspaceDependency,
    response: Response,
    id: PathId,
    definition: dict[str, Any],
    if_match: Annotated[str | None, Header(description="The `ETag` of the revision that was edited.")] = None,
) -> None:
    """Validate and save the form file, and queue the uploads that use it for reading."""
    revision = workspace.save_form(id, definition, if_match and if_match.strip('"'))
    response.headers["ETag"] = f'"{revision}"'


@router.patch("/{id}", status_code=204)
def rename_form(workspace: WorkspaceDependency, id: PathId, change: NameRequest) -> None:
    workspace.forms.rename_form(id, change.name)


@router.delete("/{id}", status_code=204)
def delete_form(workspace: WorkspaceDependency, id: PathId) -> None:
    workspace.forms.delete_form(id)


@router.get("/{id}/image", response_class=Response)
async def get_form_image(
    request: Request, workspace: WorkspaceDependency, scheduler: SchedulerDependency, id: PathId
) -> Response:
    return await scheduler.build_image_response(request, lambda: images.frame(workspace.forms.get_image_path(id)))


@router.get("/{id}/files", response_class=Response)
def download_form(workspace: WorkspaceDependency, id: PathId) -> Response:
    """Return a zip of the form file and its reference image."""
    with open_response_buffer() as buffer:
        workspace.forms.write_zip(id, buffer)
        return build_file_response(buffer, "application/zip", f"{workspace.forms.get_form(id).file_stem}.zip")
