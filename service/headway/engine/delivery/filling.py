"""Puts secrets into a request just before it is sent, and keeps them out of what comes back."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from headway.engine.delivery.redaction import REDACTED, without_addresses, without_secrets
from headway.engine.delivery.vault import Vault
from headway.rules.calls import Parts, Request
from headway.rules.templates import Escape, fill_secrets, for_html, for_json, plain

# A shorter secret would match by chance, and spoil good answers.
REDACTED_IN_ANSWERS_FROM = 8

_AUTHORITY = re.compile(r"(?:\w+://)?([^/?#]*)")


def _percent_encoded(text: str) -> str:
    return quote(text, safe="")


_ESCAPES: dict[str, Escape] = {
    "url": _percent_encoded,
    "query": _percent_encoded,
    "form": _percent_encoded,
    "json": for_json,
    "html": for_html,
}


@dataclass(slots=True, repr=False)
class Filled:
    """A request that holds its secrets' values, so it is never stored or logged."""

    id: str
    timeout_s: float
    texts: dict[str, str]
    headers: dict[str, str]
    options: dict[str, Any]
    secrets: tuple[str, ...]
    unfilled: dict[str, Parts]

    def text(self, name: str) -> str:
        return self.texts.get(name, "")

    def shown(self, name: str) -> str:
        """A text for errors and answers to repeat."""
        return fill_secrets(self.unfilled.get(name, [""]), lambda _: REDACTED)

    def basic_credentials(self) -> str:
        pair = f"{self.text('username')}:{self.text('password')}"
        return base64.b64encode(pair.encode()).decode()

    def redacted_answer(self, text: str) -> str:
        return without_secrets(text, self._hidden(), REDACTED_IN_ANSWERS_FROM)

    def redacted_error(self, text: str) -> str:
        """Call it before the text is cut short, which could leave half a secret."""
        return without_secrets(text, self._hidden(), 1, re.IGNORECASE)

    def redacted_cause(self, text: str) -> str:
        """A secret host is given away as well by the addresses that it leads to."""
        text = self.redacted_error(text)
        return without_addresses(text) if REDACTED in _servers(self.shown) else text

    def _hidden(self) -> tuple[str, ...]:
        if not self.secrets:
            return ()
        hidden = list(self.secrets)
        if "password" in self.texts:
            hidden.append(self.basic_credentials())
        if REDACTED in (shown := _servers(self.shown)):
            for server in _servers(self.text).split(","):
                with suppress(ValueError):
                    host = urlsplit(f"//{server.strip()}").hostname
                    hidden += [host] if host and host not in shown else []
        return tuple(hidden)


def _servers(text: Callable[[str], str]) -> str:
    """Hosts and ports, from whichever field this kind of call has for them."""
    url = _AUTHORITY.match(text("base_url") + text("url"))
    return (url and url[1]) or text("host") or text("servers")


async def fill(id: str, request: Request, vault: Vault) -> Filled:
    values = {
        name: await vault.value(name)
        for parts in (*request.texts.values(), *request.headers.values())
        for name in parts[1::2]
    }

    def joined(parts: Parts, place: str = "") -> str:
        if len(parts) == 1:
            return parts[0]
        escape = _ESCAPES.get(request.options["format"] if place == "body" else place, plain)
        return fill_secrets(parts, lambda name: escape(values[name]))

    return Filled(
        id,
        request.policy.timeout_s,
        {name: joined(parts, name) for name, parts in request.texts.items()},
        {name: joined(parts) for name, parts in request.headers.items()},
        request.options,
        tuple(values.values()),
        request.texts,
    )
