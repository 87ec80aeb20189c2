"""Drives one script node by itself, as the engine would."""

from types import SimpleNamespace

import msgspec

from headway.model.message import NO_EXTRA, Message
from headway.rules.node import NODE_TYPES, Later, Site
from headway.rules.nodes import scripted  # noqa: F401 (registers the nodes)
from headway.rules.scripts import Sandbox


def message(body=None, *, text=None, entity="pump", type="telemetry", ts=1000, extra=NO_EXTRA):
    text = text or msgspec.json.encode({} if body is None else body).decode()
    return Message(entity, type, ts, 2000, 0, text, msgspec.json.decode(text), extra)


class ScriptNode:
    def __init__(self, kind, script, sandbox=None, tenant="acme", **fields):
        self.site = Site("main", "it", sandbox or Sandbox())
        self.run = SimpleNamespace(
            tenant_name=tenant, profile="pumps", profile_of=lambda _: "pumps", memo={}
        )
        self.run.entity, self.run.position = "pump", 0
        node_type = NODE_TYPES[kind]
        self._handler = node_type.build(node_type.config(script=script, **fields), self.site)

    def prepare(self, messages):
        """Whether the node worked ahead."""
        self.site.prepare(self.run, messages)
        return bool(self.run.memo)

    def start(self, sent):
        self.run.position += 1
        return self._handler(self.run, sent)

    async def finish(self, outcome):
        return outcome.then(await outcome.wait()) if isinstance(outcome, Later) else outcome

    async def send(self, body=None, **fields):
        sent = body if isinstance(body, Message) else message(body, **fields)
        return await self.finish(self.start(sent))
