"""Writing dead letters."""

from headway.model.message import Message
from headway.rules.run import Failure, Run
from headway.store.tables.effects import dead_letters

CAUSE_LENGTH_MAX = 2000


def write_letter(
    run: Run, reason: str, cause: str, arrived: bytes | Message, failure: Failure | None = None
) -> None:
    if isinstance(arrived, Message):
        arrived = run.envelopes.encode(arrived)
    revision, chain, node, at_node = run.revision, None, None, None
    if failure is not None:
        revision, chain, node = failure.at.revision, failure.at.chain, failure.at.node
        at_node = run.envelopes.encode(failure.message.with_extra(continuation=failure.at))
    what = (run.now_ms(), int(run.batch.lane), storable(run.entity), reason, storable(cause))
    where = (revision, chain, node, arrived, at_node)
    # Ids sort in the order of running, which a replay of many letters keeps.
    id = f"{next(run.sequence):012x}{run.new_id()[:20]}"
    run.upsert(dead_letters, (run.tenant, id, *what, *where))


def storable(text: str) -> str:
    """The store must take a cause whatever it says."""
    return text[:CAUSE_LENGTH_MAX].encode(errors="replace").decode().replace("\x00", "\\0")
