"""Probes, and the description of the API."""

import asyncio
from typing import Literal

import msgspec
from aiohttp import web

from headway.api.access import Access
from headway.api.call import Call
from headway.api.openapi import document
from headway.api.routing import JSON, Routes
from headway.model.errors import TryLater

routes = Routes("health")


class NotReady(TryLater):
    status = 503


class Health(msgspec.Struct):
    status: Literal["ok"]


@routes.add("GET", "/healthz", Access.OPEN)
async def check_liveness(call: Call) -> Health:
    """Whether the process answers."""
    return Health("ok")


@routes.add("GET", "/readyz", Access.OPEN)
async def check_readiness(call: Call) -> Health:
    """Whether this node should be sent traffic."""
    if not call.services.is_ready():
        raise NotReady("this node is starting or stopping")
    return Health("ok")


@routes.add("GET", "/openapi.json", Access.OPEN)
async def describe_api(call: Call) -> web.Response:
    """This document."""
    return web.Response(body=await asyncio.to_thread(document), content_type=JSON)
