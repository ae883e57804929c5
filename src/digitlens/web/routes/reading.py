"""The stateless routes, which recognise a file or a drawing and store nothing."""

import base64
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile
from PIL import Image

from digitlens.batch.options import ReadOptions, validate_options
from digitlens.notation import DecimalSeparator, Parentheses
from digitlens.parallel.threads import count_usable_cores
from digitlens.review.drawing import recognise_drawing
from digitlens.review.image_encoding import encode_png
from digitlens.web import schemas
from digitlens.web.dependencies import SchedulerDependency, WorkspaceDependency, allow_form_fields, get_upload_name
from digitlens.web.page_encoding import encode_pages, write_pages
from digitlens.web.responses import build_file_response, open_response_buffer
from digitlens.web.scheduling import Workload

_MAX_CROP_BYTES = 256 << 10
_MAX_CROP_PIXELS = 500_000
_CROP_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")

router = APIRouter(tags=["Reading"])


_READ_FIELDS = (
    "file",
    "table",
    "words",
    "pattern",
    "decimal",
    "parentheses",
    "repair",
    "display",
    "join_tables",
    "password",
)


@router.post("/read", response_model=list[schemas.Page], dependencies=[allow_form_fields(*_READ_FIELDS)])
async def read_file(
    request: Request,
    workspace: WorkspaceDependency,
    scheduler: SchedulerDependency,
    file: UploadFile,
    table: Annotated[bool, Form(description="Find tables.")] = False,
    words: Annotated[bool | None, Form(description="Keep words everywhere, or nowhere. Default: in tables.")] = None,
    pattern: Annotated[str | None, Form(description="The format of the numbers, as a regular expression.")] = None,
    decimal: Annotated[DecimalSeparator | None, Form(description="The decimal mark. Default: inferred.")] = None,
    parentheses: Annotated[Parentheses | None, Form(description="What a bracketed number means.")] = None,
    repair: Annotated[bool, Form(description="Correct the cells that a table's totals settle.")] = False,
    display: Annotated[bool, Form(description="Read only a photo's main display.")] = False,
    join_tables: Annotated[bool, Form(description="Find tables, and continue them across pages.")] = False,
    password: Annotated[str | None, Form(description="Opens an encrypted PDF.")] = None,
) -> Response:
    """Read every page of an image or PDF. Nothing is stored."""
    options = ReadOptions(
        model=workspace.model,
        words=words,
        table=table or join_tables,
        pattern=pattern,
        decimal=decimal,
        parentheses=parentheses,
        repair=repair,
        display=display,
        join_tables=join_tables,
        password=password,
    )
    validate_options(options, jobs=None)
    name = get_upload_name(file)
    if _is_crop(file):
        content = await scheduler.read_crop(request, partial(encode_pages, file.file.read(), name, options))
        return Response(content, media_type="application/json")
    with open_response_buffer() as buffer:
        await scheduler.run_page_steps(request, write_pages(file.file, name, options, count_usable_cores(), buffer))
        return build_file_response(buffer, "application/json")


def _is_crop(file: UploadFile) -> bool:
    """Return whether the header of `file` shows one small image. A small file can hold many pages or pixels."""
    if (file.size or 0) > _MAX_CROP_BYTES:
        return False
    try:
        image = Image.open(file.file, formats=_CROP_FORMATS)
        return image.width * image.height <= _MAX_CROP_PIXELS and not getattr(image, "is_animated", False)
    except Exception:  # It is another format, or invalid, which decoding reports.
        return False
    finally:
        file.file.seek(0)


@router.post("/draw")
async def read_drawing(
    request: Request, workspace: WorkspaceDependency, scheduler: SchedulerDependency, drawing: schemas.DrawingRequest
) -> schemas.DrawingResponse:
    """Recognise pen strokes, each a list of x, y points at any scale."""
    result = await scheduler.run_call(
        request, Workload.DRAWING, lambda: recognise_drawing(workspace.reader, drawing.strokes)
    )
    # Training images are the user's stored data.
    neighbours = result.neighbours if request.app.state.policy.is_authenticated(request.headers) else []
    return schemas.DrawingResponse(
        text=" ".join(token.text for token in result.tokens),
        numbers=[schemas.Number(**token.to_dict()) for token in result.tokens],
        neighbours=[
            schemas.Neighbour(
                label=neighbour.label,
                distance=neighbour.distance,
                image=f"data:image/png;base64,{base64.b64encode(encode_png(neighbour.pixels)).decode()}",
            )
            for neighbour in neighbours
        ],
    )
