"""The app under `/tailrace/`: its routes, all of which need a login, and how it answers an error."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import quote, urlencode

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException as AnyHTTPException

from tailrace.airflow.compat.api_server import UNVERIFIED_TOKEN, requires_authenticated
from tailrace.airflow.scheduling.client import Refused
from tailrace.airflow.ui import MOUNT, actions, airflow_path, overview, pages
from tailrace.airflow.ui.rendering import render
from tailrace.sdk.errors import TailraceError, TransientError, explain, printable


def _explaining_errors(request: Request) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise HTTPException(403 if refusal.status == 403 else 502, str(refusal)) from refusal
    except Exception as error:
        is_refusal = isinstance(error, TailraceError) and not isinstance(error, TransientError)
        if cause := explain(error):
            raise HTTPException(400 if is_refusal and request.method == "POST" else 503, cause) from error
        raise


app = FastAPI(
    dependencies=[Depends(requires_authenticated()), Depends(_explaining_errors, scope="function")],
    openapi_url=None,
)
app.include_router(overview.router)
app.include_router(pages.router)
app.include_router(actions.router)


@app.exception_handler(AnyHTTPException)
def _refusal(request: Request, error: AnyHTTPException) -> Response:
    is_signed_out = error.status_code == 401 or error.detail == UNVERIFIED_TOKEN
    if is_signed_out and _is_a_visit(request):
        return RedirectResponse(_login_address(request))
    return _error_page(request, error.status_code, error.detail)


@app.exception_handler(RequestValidationError)
def _bad_request(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    return _error_page(request, 400, f"{problem['loc'][-1]}: {problem['msg']}.")


def _error_page(request: Request, status: int, message: str) -> Response:
    if request.method == "POST":
        return JSONResponse({"detail": printable(message)}, status)
    return render("error.html", status, status=status, message=message, names=request.path_params)


def _is_a_visit(request: Request) -> bool:
    """Whether a person opened this address. A program, or a page that refreshes itself, gets 401."""
    is_for_a_window = request.headers.get("sec-fetch-dest", "document") == "document"
    return request.method == "GET" and is_for_a_window and "text/html" in request.headers.get("accept", "")


def _login_address(request: Request) -> str:
    below = request.scope["path"].partition(f"{MOUNT}/")[2]
    query = request.scope["query_string"].decode("latin-1")
    asked = airflow_path(f"{MOUNT}/{quote(below)}") + (f"?{query}" if query else "")
    return airflow_path(f"/api/v2/auth/login?{urlencode({'next': asked})}")
