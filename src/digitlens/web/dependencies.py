"""The dependencies and parameter types that routes share."""

from collections import Counter
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, UploadFile

from digitlens.errors import UsageError
from digitlens.review.training_jobs import TrainingJobRunner
from digitlens.review.workspace import Workspace
from digitlens.web.scheduling import Scheduler

SQLITE_MAX_INTEGER = 2**63 - 1
_MAX_NAME_LENGTH = 255


def _depend_on_state(attribute: str) -> Any:
    async def get_attribute(request: Request) -> Any:  # FastAPI would run a synchronous dependency on a thread.
        return getattr(request.app.state, attribute)

    return Depends(get_attribute)


WorkspaceDependency = Annotated[Workspace, _depend_on_state("workspace")]
SchedulerDependency = Annotated[Scheduler, _depend_on_state("scheduler")]
JobRunnerDependency = Annotated[TrainingJobRunner, _depend_on_state("job_runner")]

PathId = Annotated[int, Path(ge=0, le=SQLITE_MAX_INTEGER)]
OptionalQueryId = Annotated[int | None, Query(ge=0, le=SQLITE_MAX_INTEGER)]


def allow_form_fields(*field_names: str) -> Any:
    """Return a dependency that rejects the input that FastAPI would silently drop from a multipart request.

    That is a field not in `field_names`, a repeated field, and any query parameter.
    """

    async def check_form_fields(request: Request) -> None:
        if request.query_params:
            raise UsageError("give the options as form fields beside 'file', not as query parameters")
        for name, count in Counter(name for name, _ in (await request.form()).multi_items()).items():
            if name not in field_names:
                raise UsageError(f"unknown field {name!r}; the fields are {', '.join(field_names)}")
            if count > 1:
                raise UsageError(f"field {name!r} was given {count} times; send one per request")

    return Depends(check_form_fields)


def get_upload_name(file: UploadFile) -> str:
    return (file.filename or "upload")[:_MAX_NAME_LENGTH]
