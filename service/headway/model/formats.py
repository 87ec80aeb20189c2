"""The format of stored data, and which releases may read it. docs/upgrades.md has the rule."""

from collections.abc import Mapping

from headway.model.errors import Conflict

FORMAT = 1
"""Raised by each change to the store, the embedded log or the envelope."""
READABLE_FROM = 1
"""The oldest format whose release can still run on this one's data, as in a rolling upgrade."""
OLDEST_RELEASE = "0.1.0"
"""The first release of that format."""

STAMP = {
    "format": str(FORMAT),
    "readable_from": str(READABLE_FROM),
    "oldest_release": OLDEST_RELEASE,
}
"""The rows of the table `meta`, which the store and each file of the embedded log have."""


def require_readable(what: object, stamp: Mapping[str, str]) -> None:
    if int(stamp["readable_from"]) > FORMAT:
        raise Conflict(
            f"{what} has format {stamp['format']}, and this release has format {FORMAT}; run "
            f"Headway {stamp['oldest_release']} or later, or restore an earlier backup"
        )
