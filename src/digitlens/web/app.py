"""The ASGI application: routes, static files, middleware, and the mapping of errors to responses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from digitlens import __version__
from digitlens.corrections.store import ConflictError, NotFoundError
from digitlens.errors import DigitlensError, InputError, MissingExtraError, UsageError
from digitlens.review.training_jobs import TrainingJobRunner
from digitlens.review.workspace import Workspace
from digitlens.web.limits import LimitsMiddleware
from digitlens.web.responses import build_error_response
from digitlens.web.routes import forms, reading, review
from digitlens.web.routes import workspace as workspace_routes
from digitlens.web.scheduling import Scheduler
from digitlens.web.schemas import ErrorResponse
from digitlens.web.security import AccessPolicy, SecurityMiddleware

# The first matching class applies, and 500 otherwise.
_STATUS_CODES = {
    NotFoundError: 404,
    ConflictError: 409,
    InputError: 422,
    UsageError: 422,
    MissingExtraError: 501,
    ClientDisconnect: 400,
}
_MAX_VALIDATION_ERRORS = 3
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "The input is invalid, or the request is not authorised."},
    503: {"model": ErrorResponse, "description": "Too many uploads are in progress."},
}


def create_app(workspace: Workspace, policy: AccessPolicy) -> FastAPI:
    app = FastAPI(
        title="digitlens",
        version=__version__,
        lifespan=_manage_lifespan,
        docs=None,  # The documentation pages load their scripts from the internet.
        # Otherwise environment variables could make FastAPI export each request to an OpenTelemetry collector.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.workspace, app.state.policy = workspace, policy
    for routes in (reading, review, workspace_routes, forms):
        app.include_router(routes.router, prefix="/api", responses=_ERROR_RESPONSES)
    static_files = StaticFiles(directory=Path(__file__).with_name("static"))
    app.mount("/static", static_files)

    @app.get("/", include_in_schema=False)
    async def get_index(request: Request) -> Response:
        return await static_files.get_response("index.html", request.scope)

    # Starlette re-raises, and so logs, only the errors that reach the handler for Exception.
    for error_type in (DigitlensError, OSError, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(LimitsMiddleware)
    app.add_middleware(SecurityMiddleware, policy=policy)  # The last one added runs first.
    return app


@asynccontextmanager
async def _manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.scheduler, app.state.job_runner = Scheduler(), TrainingJobRunner(app.state.workspace)
    try:
        yield
    finally:
        app.state.scheduler.close()
        app.state.job_runner.cancel_job()


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        messages = (
            f"{'.'.join(map(str, detail['loc'][1:])) or 'body'}: {detail['msg']}"
            for detail in error.errors()[:_MAX_VALIDATION_ERRORS]
        )
        return build_error_response(422, "; ".join(messages))
    status_code = next((code for error_type, code in _STATUS_CODES.items() if isinstance(error, error_type)), 500)
    return build_error_response(status_code, str(error))
