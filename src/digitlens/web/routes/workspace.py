"""Routes for the work directory as a whole: its state, its run's results file and training jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from digitlens.review.labelled_set import write_labelled_zip
from digitlens.web.dependencies import JobRunnerDependency, WorkspaceDependency
from digitlens.web.responses import build_file_response, open_response_buffer
from digitlens.web.review_schemas import ModelRequest, WorkspaceState

router = APIRouter(tags=["Work directory"])


@router.get("/workspace")
def get_workspace_state(workspace: WorkspaceDependency, job_runner: JobRunnerDependency) -> WorkspaceState:
    return WorkspaceState(
        directory=str(workspace.directory),
        model=None if workspace.model is None else str(workspace.model),
        base_model=None if workspace.base_model is None else str(workspace.base_model),
        taught_models=[path.name for path in workspace.list_taught_models()],
        totals=workspace.store.compute_totals(),
        has_run=workspace.has_run,
        unpublished=workspace.has_unpublished_changes,
        forms=workspace.forms.list_forms(),
        teaching=job_runner.state,
    )


@router.post("/workspace/refresh", status_code=204)
def sync_run(workspace: WorkspaceDependency) -> None:
    """Load the pages that the directory's run has read since the last refresh."""
    workspace.sync_run()


@router.post("/workspace/results")
def publish_results(workspace: WorkspaceDependency) -> dict[str, str]:
    """Rewrite the run's results file with the corrections."""
    return {"path": str(workspace.publish_results())}


@router.put("/workspace/model", status_code=204)
def choose_model(workspace: WorkspaceDependency, model: ModelRequest) -> None:
    """Switch to a taught model or back to the base model, and read all pages again."""
    workspace.adopt_model(None if model.name is None else workspace.directory / model.name)


@router.get("/labelled", response_class=Response)
def download_labelled_set(workspace: WorkspaceDependency) -> Response:
    """Return a zip of the reviewed values, which `digitlens teach` accepts once it is extracted."""
    with open_response_buffer() as buffer:
        write_labelled_zip(workspace.store, buffer)
        return build_file_response(buffer, "application/zip", "labelled.zip")


@router.post("/teaching", status_code=202)
def start_training_job(
    job_runner: JobRunnerDependency,
    seconds: Annotated[float, Query(ge=1, le=3600)] = 60,
    steps: Annotated[int | None, Query(ge=1, le=100_000, description="Overrides `seconds`.")] = None,
) -> None:
    """Fine-tune the recogniser on the reviewed values for about `seconds`. `GET /api/workspace` reports progress."""
    job_runner.start_job(seconds, steps)


@router.delete("/teaching", status_code=204)
def cancel_training_job(job_runner: JobRunnerDependency) -> None:
    job_runner.cancel_job()
