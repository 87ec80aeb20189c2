"""The HTTP application of a node."""

from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from headway.api.call import Services
from headway.api.console import add_console_routes
from headway.api.problems import answer_problems
from headway.api.routes import all_routes
from headway.api.routing import Route
from headway.engine.context import Context
from headway.ingress.admission import Admission
from headway.ingress.http import add_device_routes


def create_app(
    context: Context, admission: Admission, admin_token: str, is_ready: Callable[[], bool]
) -> web.Application:
    app = web.Application(middlewares=[answer_problems])
    add_device_routes(app, context, admission)
    add_console_routes(app)
    services = Services(context, admission, admin_token, is_ready)
    app.add_routes(
        web.route(route.method, route.pattern, _bind(route, services)) for route in all_routes()
    )
    return app


def _bind(route: Route, services: Services) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        return await route.serve(services, request)

    return handle
