"""Routes whose handlers' types say how to read a request and how to describe it in OpenAPI.

A handler takes a `Call`, then any of: the path's parameters by name, `query` (a Struct) and
`body` (a type that is decoded from JSON, or `bytes`). It returns what is encoded as the answer,
None for a 204, or an aiohttp response. The first line of its docstring is its summary.
"""

import codecs
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_origin, get_type_hints

import msgspec
from aiohttp import web

from headway.api.access import Access, authorize
from headway.api.call import Call, Services
from headway.ingress.bodies import read_body
from headway.ingress.faults import check_no_nul, explain
from headway.model.errors import Invalid
from headway.model.names import check_name

TENANT = "/v1/tenants/{tenant}"
DEVICE = TENANT + "/devices/{device}"
JSON = "application/json"
BODY_BYTES_MAX = 64 * 1024

_PARAMETER = re.compile(r"\{(\w+)\}")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    access: Access
    tag: str
    handler: Callable[..., Awaitable[Any]]
    statuses: tuple[int, ...] = (200,)
    """Those of success; the first is the usual one."""
    body_bytes_max: int = BODY_BYTES_MAX
    body_types: Mapping[str, Any] = field(default_factory=dict)
    """For a body that the handler decodes itself: the type that describes it, by media type."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The request headers that the handler reads, and what each means."""

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def parameters(self) -> list[str]:
        return _PARAMETER.findall(self.path)

    @property
    def pattern(self) -> str:
        # aiohttp's own pattern leaves out braces, which a name may hold.
        return _PARAMETER.sub(r"{\1:[^/]+}", self.path)

    async def serve(self, services: Services, request: web.Request) -> web.StreamResponse:
        call = Call(request, services, status=self.statuses[0])
        await authorize(call, self.access)
        answer = await self.handler(call, **await self._arguments(request))
        if isinstance(answer, web.StreamResponse):
            return answer
        if answer is None:
            return web.Response(status=202 if call.status == 202 else 204)
        return web.Response(
            body=msgspec.json.encode(answer),
            status=call.status,
            content_type=JSON,
            headers={"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"},
        )

    async def _arguments(self, request: web.Request) -> dict[str, Any]:
        types, arguments = self.types, {}
        for name in self.parameters:
            if name in types:
                text = check_name(request.match_info[name], f"the path's {name}")
                arguments[name] = _convert(text, types[name], f"the path's {name}")
        if "query" in types:
            arguments["query"] = _read_query(request, types["query"])
        elif request.query_string:
            _read_query(request, Parameters)
        if "body" in types:
            data = await read_body(request, self.body_bytes_max)
            arguments["body"] = data
            if types["body"] is not bytes:
                arguments["body"] = decode_json(data, types["body"])
                check_no_nul(data)
        return arguments


class Routes:
    def __init__(self, tag: str) -> None:
        self._tag = tag
        self.declared: list[Route] = []

    def add(
        self, method: str, path: str, access: Access, **more: Any
    ) -> Callable[[Handler], Handler]:
        """`more` holds the optional fields of `Route`."""

        def declare(handler: Handler) -> Handler:
            self.declared.append(Route(method, path, access, self._tag, handler, **more))
            return handler

        return declare


class Parameters(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of queries and bodies. A misspelt filter must not widen a purge."""


def _convert(value: Any, type: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, type, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{what}: {error}") from None


def _read_query(request: web.Request, type: type[msgspec.Struct]) -> Any:
    known = {field.encode_name: field.type for field in msgspec.structs.fields(type)}
    given: dict[str, Any] = {}
    for name, value in request.query.items():
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Invalid(f"unknown query parameter {name[:80]!r}; this route takes {takes}")
        if _UNSTORABLE.search(value):
            raise Invalid(f"the query parameter {name!r} holds a NUL or is not UTF-8")
        if not value:
            # An unset shell variable must not turn "this device's" into "all".
            if request.method not in ("GET", "HEAD"):
                raise Invalid(f"the query parameter {name!r} is empty")
        elif get_origin(known[name]) is list:
            given.setdefault(name, []).append(value)
        elif name in given:
            raise Invalid(f"the query parameter {name!r} is given twice")
        else:
            given[name] = value
    return _convert(given, type, "the query")


def decode_json(data: bytes, type: Any) -> Any:
    text = data.removeprefix(codecs.BOM_UTF8).strip() or b"{}"
    try:
        return msgspec.json.decode(text, type=type)
    except msgspec.ValidationError as error:
        raise Invalid(f"the body: {str(error)[:300]}") from None
    except (ValueError, RecursionError) as error:
        raise explain(text, error) from None
