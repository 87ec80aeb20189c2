"""Chains, and the revisions that pushes make of them."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from headway.api.access import Access
from headway.api.call import Call
from headway.api.edits import Laggard, await_owners, check_chains, edit
from headway.api.paging import Page, Paging, Serial, Text, page_of, read_cursor
from headway.api.routing import JSON, TENANT, Parameters, Routes, decode_json
from headway.engine.delivery.review import call_warnings
from headway.model.errors import Conflict, Invalid, NotFound
from headway.rules.chain_text import read_chain_file
from headway.rules.document import SOURCE_BYTES_MAX
from headway.rules.graph import CHAINS_MAX
from headway.store import admin, registry

ALL_CHAINS_BYTES_MAX = 16 * 1024 * 1024
PUSH_STATUSES = (200, 202)

Sources = Mapping[str, str]
routes = Routes("chains")


class PushOptions(Parameters, frozen=True, kw_only=True):
    base_revision: (
        Annotated[int, Meta(description="Answer 409 unless this is the current revision.")] | None
    ) = None
    note: Annotated[Text, Meta(max_length=1000)] | None = None


class AllChains(PushOptions, frozen=True, kw_only=True):
    """Each chain by name: its file's text, or the chain itself as an object."""

    chains: dict[str, msgspec.Raw]


class Pushed(msgspec.Struct):
    """`changed` is false if the chains were already so, and no revision was made."""

    revision: int
    changed: bool
    warnings: list[str]
    laggards: list[Laggard]


class ChainInfo(msgspec.Struct):
    """`source` is the text as it was pushed; `revision` is the tenant's current one."""

    name: str
    revision: int
    source: str


class RevisionInfo(msgspec.Struct):
    revision: int
    note: str
    created: int


class Revision(RevisionInfo):
    chains: dict[str, str]


@routes.add("GET", TENANT + "/chains", Access.READ)
async def list_chains(call: Call) -> Page[ChainInfo]:
    """List the current chains by name."""
    await call.context.directory.refresh()
    tenant = call.tenant
    chains = sorted(tenant.chains.items())
    return Page([ChainInfo(name, tenant.revision, source) for name, source in chains])


@routes.add("GET", TENANT + "/chains/{name}", Access.READ)
async def get_chain(call: Call, name: str) -> ChainInfo:
    """Read a chain."""
    await call.context.directory.refresh()
    return ChainInfo(name, call.tenant.revision, _source_of(name, call.tenant.chains))


@routes.add(
    "PUT",
    TENANT + "/chains/{name}",
    Access.WRITE,
    statuses=PUSH_STATUSES,
    body_bytes_max=4 * SOURCE_BYTES_MAX,
    body_types={"application/yaml": str, JSON: dict[str, Any]},
)
async def put_chain(call: Call, name: str, query: PushOptions, body: bytes) -> Pushed:
    """Push one chain, as YAML or JSON.

    The answer is 200 once every owner runs the new revision, or 202 after 2 s with the laggards.
    """
    _, source = read_chain_file(body, name)
    return await _push(call, query, "chain.push", name, lambda old: {**old, name: source})


@routes.add(
    "PUT",
    TENANT + "/chains",
    Access.WRITE,
    statuses=PUSH_STATUSES,
    body_bytes_max=ALL_CHAINS_BYTES_MAX,
)
async def put_chains(call: Call, body: AllChains) -> Pushed:
    """Replace all the chains in one revision."""
    if len(body.chains) > CHAINS_MAX:  # Reading millions of tiny ones would hold the event loop.
        raise Invalid(f"a tenant has at most {CHAINS_MAX} chains, not {len(body.chains):,}")
    sources = {name: _read_source(name, bytes(raw)) for name, raw in body.chains.items()}
    return await _push(call, body, "chains.push", "", lambda _: sources)


@routes.add("DELETE", TENANT + "/chains/{name}", Access.WRITE, statuses=PUSH_STATUSES)
async def delete_chain(call: Call, name: str, query: PushOptions) -> Pushed:
    """Make a revision without a chain, which no other chain may still use."""

    def without(old: Sources) -> Sources:
        _source_of(name, old)
        return {other: source for other, source in old.items() if other != name}

    return await _push(call, query, "chain.delete", name, without)


@routes.add("GET", TENANT + "/revisions", Access.READ)
async def list_revisions(call: Call, query: Paging) -> Page[RevisionInfo]:
    """List the revisions, newest first."""
    before = read_cursor(query.cursor, tuple[Serial])
    store = call.context.store
    rows = await store.read(admin.read_revisions, call.tenant.id, before, query.limit + 1)
    items = [RevisionInfo(row.revision, row.note, row.created) for row in rows]
    return page_of(items, query.limit, lambda item: [item.revision])


@routes.add("GET", TENANT + "/revisions/{revision}", Access.READ)
async def get_revision(call: Call, revision: Serial) -> Revision:
    """Read a revision and its chains."""
    store, tenant = call.context.store, call.tenant.id
    chains = await store.read(registry.read_chains, tenant, revision)
    (row,) = await store.read(admin.read_revisions, tenant, (revision + 1,), 1)
    return Revision(revision, row.note, row.created, chains)


@routes.add("POST", TENANT + "/revisions/{revision}/rollback", Access.WRITE, statuses=PUSH_STATUSES)
async def roll_back(call: Call, revision: Serial, query: PushOptions) -> Pushed:
    """Push an earlier revision's chains as a new revision."""
    chains = await call.context.store.read(registry.read_chains, call.tenant.id, revision)
    options = msgspec.structs.replace(query, note=query.note or f"back to revision {revision}")
    return await _push(call, options, "chains.rollback", str(revision), lambda _: chains)


def _source_of(name: str, chains: Sources) -> str:
    if name not in chains:
        raise NotFound(f"there is no chain {name!r}")
    return chains[name]


def _read_source(name: str, json: bytes) -> str:
    is_text = json.startswith(b'"')
    return read_chain_file(decode_json(json, str).encode() if is_text else json, name)[1]


async def _push(
    call: Call, options: PushOptions, action: str, target: str, revise: Callable[[Sources], Sources]
) -> Pushed:
    tenant = call.tenant

    async def attempt() -> Pushed:
        old, current, version = tenant.chains, tenant.revision, tenant.version
        if options.base_revision not in (None, current):
            raise Conflict(f"the chains are at revision {current}, not {options.base_revision}")
        new = revise(old)
        for name, profile in tenant.profiles.items():
            if profile.chain is not None and profile.chain not in new:
                raise Conflict(f"the profile {name!r} starts in the chain {profile.chain!r}")
        warnings = await check_chains(new, old, tenant.settings.levels)
        warnings += await call_warnings(call.context, tenant, new)
        if new == old:
            return Pushed(current, False, warnings, [])
        revision, note = current + 1, options.note or ""
        await call.change(
            action,
            target,
            lambda c: admin.push_revision(
                c, tenant.id, version, revision, new, note, call.now_ms()
            ),
            detail=f"revision {revision}",
        )
        return Pushed(revision, True, warnings, [])

    with ExitStack() as pushing:
        for begin in call.context.before_push:
            pushing.callback(begin())
        pushed = await edit(call, attempt)
        pushed.laggards = await await_owners(call, "revision", pushed.revision)
    return pushed
