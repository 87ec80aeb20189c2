"""Every error as an RFC 9457 problem document."""

import logging
import math
from collections.abc import Sequence
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from headway.ingress.outages import told
from headway.model.errors import HeadwayError, TryLater, Unauthorized
from headway.rules.problems import ChainError, Problem

PROBLEM_JSON = "application/problem+json"
BY_ADMIN = web.RequestKey("by_admin", bool)

log = logging.getLogger(__name__)


def _omit_garbled_request(record: logging.LogRecord) -> bool:
    """The HTTP parser's errors quote the request, and so its token."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg, record.exc_info = f"{record.msg}: {type(error).__name__}", None
        record.levelno = min(record.levelno, logging.WARNING)
        record.levelname = logging.getLevelName(record.levelno)
    return True


protocol_log = logging.getLogger("headway.api.protocol")
protocol_log.addFilter(_omit_garbled_request)


class ProblemDocument(msgspec.Struct, omit_defaults=True):
    """What went wrong. `problems` lists the faults of a refused push."""

    type: str
    title: str
    status: int
    detail: str
    problems: list[Problem] = []


@web.middleware
async def answer_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HeadwayError as error:
        problems = error.problems if isinstance(error, ChainError) else []
        detail = str(error) if request.get(BY_ADMIN) else told(error)
        response = _problem(error.status, detail, problems)
        if isinstance(error, TryLater):
            response.headers["Retry-After"] = str(max(1, math.ceil(error.retry_after_s)))
        elif isinstance(error, Unauthorized):
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        response = _problem(error.status, f"this path takes {allowed}, not {error.method}")
        response.headers["Allow"] = allowed
        return response
    except web.HTTPNotFound as error:
        return _problem(error.status, "no route has this path; /openapi.json lists them")
    except web.HTTPError as error:
        return _problem(error.status, error.text or error.reason)
    except Exception:
        # The route's pattern is logged, since the path itself may hold a device's token.
        resource = request.match_info.route.resource
        log.exception("%s %s failed", request.method, resource.canonical if resource else "?")
        return _problem(500, "an internal error; the server's log has the cause")


def problem_body(status: int, detail: str, problems: Sequence[Problem] = ()) -> bytes:
    title, printable = HTTPStatus(status).phrase, detail.encode(errors="backslashreplace").decode()
    return msgspec.json.encode(
        ProblemDocument("about:blank", title, status, printable, [*problems])
    )


def _problem(status: int, detail: str, problems: Sequence[Problem] = ()) -> web.Response:
    body = problem_body(status, detail, problems)
    return web.Response(body=body, status=status, content_type=PROBLEM_JSON)
