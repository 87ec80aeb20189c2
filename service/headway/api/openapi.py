"""The OpenAPI document, made from the handlers' types.

`python -m headway.api.openapi > schemas/openapi.json` renews the copy in the repository.
"""

import inspect
import sys
from collections.abc import Iterator
from functools import cache
from http import HTTPStatus
from typing import Any, get_args

import msgspec
from aiohttp import web

from headway.api.access import Access
from headway.api.problems import PROBLEM_JSON, ProblemDocument
from headway.api.routes import all_routes
from headway.api.routing import JSON, Route
from headway.ingress import polls
from headway.ingress.http import PRIORITY_HEADER
from headway.model.lanes import ATTRIBUTES, TELEMETRY

Json = dict[str, Any]

# A device route takes those of these that its summary names.
_DEVICE_QUERY = {"timeout": int, "clientKeys": str, "sharedKeys": str}


class _Schemas:
    """Hands out empty schemas and fills them in together, so that they share their components."""

    def __init__(self) -> None:
        self._wanted: list[tuple[Any, Json]] = []

    def of(self, type: Any) -> Json:
        self._wanted.append((type, {}))
        return self._wanted[-1][1]

    def content(self, types: dict[str, Any]) -> Json:
        return {"content": {media: {"schema": self.of(type)} for media, type in types.items()}}

    def finish(self) -> Json:
        schemas, components = msgspec.json.schema_components(
            [type for type, _ in self._wanted], ref_template="#/components/schemas/{name}"
        )
        for (_, blank), schema in zip(self._wanted, schemas, strict=True):
            blank.update(schema)
        return components


@cache
def document() -> bytes:
    schemas, paths = _Schemas(), Json()
    for route in all_routes():
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    for type in (TELEMETRY, ATTRIBUTES):
        paths[f"/api/v1/{{token}}/{type}"] = {"post": _device_upload(type, schemas)}
    for method, path, handler in polls.ROUTES:
        paths.setdefault(path, {})[method.lower()] = _device_route(method, path, handler, schemas)
    problem = {"description": "An error."} | schemas.content({PROBLEM_JSON: ProblemDocument})
    whole = {
        "openapi": "3.1.0",
        "info": {"title": "Headway", "version": "1"},
        "paths": dict(sorted(paths.items())),
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "responses": {"Problem": problem},
            "schemas": schemas.finish(),
        },
    }
    return msgspec.json.format(msgspec.json.encode(whole), indent=1) + b"\n"


def _operation(route: Route, schemas: _Schemas) -> Json:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    operation = {
        "operationId": route.handler.__name__,
        "tags": [route.tag],
        "summary": summary,
        "description": description,
        "x-access": route.access,
        "security": [] if route.access is Access.OPEN else [{"bearer": []}],
        "parameters": list(_parameters(route, schemas)),
        "responses": _responses(route.types["return"], route.statuses, schemas),
    }
    if "body" in route.types:
        types = dict(route.body_types) or {JSON: route.types["body"]}
        operation["requestBody"] = {"required": True} | schemas.content(types)
    return operation


def _parameters(route: Route, schemas: _Schemas) -> Iterator[Json]:
    for name in route.parameters:
        yield _parameter(name, "path", schemas.of(route.types.get(name, str)), required=True)
    if "query" in route.types:
        # A query holds plain values only, so its schema refers to nothing.
        _, components = msgspec.json.schema_components([route.types["query"]])
        (query,) = components.values()
        for name, schema in query["properties"].items():
            given = schema.get("anyOf", [schema])
            (schema,) = (choice for choice in given if choice.get("type") != "null")
            yield _parameter(name, "query", schema, required=name in query["required"])
    for name, description in route.headers.items():
        yield _parameter(name, "header", {"type": "string", "description": description})


def _parameter(name: str, place: str, schema: Json, required: bool = False) -> Json:
    return {"name": name, "in": place, "required": required, "schema": schema}


def _responses(answer: Any, statuses: tuple[int, ...], schemas: _Schemas) -> Json:
    content: Json = {}
    if answer is type(None):
        statuses = tuple(202 if code == 202 else 204 for code in statuses)
    elif answer is web.StreamResponse:
        content = {"content": {"text/event-stream": {}}}
    elif get_args(answer)[:1] == (web.StreamResponse,):  # annotated with its media type
        content = {"content": {get_args(answer)[1]: {}}}
    elif answer is not web.Response:
        content = schemas.content({JSON: answer})
    good = {str(code): {"description": HTTPStatus(code).phrase} | content for code in statuses}
    return good | {"default": {"$ref": "#/components/responses/Problem"}}


def _device_upload(type: str, schemas: _Schemas) -> Json:
    """These routes are the hot path, and so stay outside the framework."""
    headers = (PRIORITY_HEADER, "Idempotency-Key", "traceparent")
    return {
        "operationId": f"upload_{type}",
        "tags": ["device API"],
        "summary": f"Upload a device's {type}.",
        "x-access": "device",
        "security": [],
        "parameters": [
            _parameter("token", "path", schemas.of(str), required=True),
            _parameter("priority", "query", schemas.of(str)),
            _parameter("ttl_s", "query", schemas.of(float)),
            *(_parameter(name, "header", schemas.of(str)) for name in headers),
        ],
        "requestBody": {"required": True} | schemas.content({JSON: Json | list[Json]}),
        "responses": _responses(web.Response, (200,), schemas),
    }


def _device_route(method: str, path: str, handler: Any, schemas: _Schemas) -> Json:
    names = [part[1:-1] for part in path.split("/") if part.startswith("{")]
    parameters = [_parameter(name, "path", schemas.of(str), required=True) for name in names]
    for name, type in _DEVICE_QUERY.items():
        if f"`{name}`" in handler.__doc__:
            parameters.append(_parameter(name, "query", schemas.of(type)))
    body = {"requestBody": {"required": True} | schemas.content({JSON: Json})}
    return {
        "operationId": handler.__name__,
        "tags": ["device API"],
        "summary": handler.__doc__,
        "x-access": "device" if "token" in names else "provisioning",
        "security": [],
        "parameters": parameters,
        "responses": _responses(web.Response, (200,), schemas),
    } | (body if method == "POST" else {})


if __name__ == "__main__":
    sys.stdout.buffer.write(document())
