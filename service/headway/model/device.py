"""A device as the registry knows it."""

import hashlib
import secrets
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from headway.model.errors import Invalid
from headway.model.names import NAME_LENGTH_MAX

DEFAULT_PROFILE = "default"
TIMEOUT_ATTRIBUTE = "inactivityTimeout"
"""The server attribute that gives a device an offline timeout of its own, in milliseconds."""
TIMEOUT_S_MIN, TIMEOUT_S_MAX = 1, 366 * 86400
_DIGEST_BYTES = 32


class DeviceDetails(Struct, frozen=True, omit_defaults=True, gc=False):
    label: str = ""
    gateway: bool = False
    more: dict[str, str] = {}
    """Free-form, such as a customer's address."""


NO_DETAILS = DeviceDetails()


class Device(Struct, frozen=True, gc=False):
    name: str
    profile: str
    token_hash: bytes | None
    details: DeviceDetails
    created: int


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """What the devices of one kind share."""

    chain: Annotated[
        str | None, Meta(description="Where their messages start, if not in the root chain.")
    ] = None
    offline_timeout_s: (
        Annotated[
            float,
            Meta(ge=TIMEOUT_S_MIN, le=TIMEOUT_S_MAX, description="Silence that means offline."),
        ]
        | None
    ) = None
    outside_producer: Annotated[
        bool, Meta(description="Some of their messages are written straight to Kafka.")
    ] = False
    commands_through_chain: Annotated[
        bool, Meta(description="A command is sent only if the chain takes it to send_command.")
    ] = False
    cast_numeric_strings: Annotated[
        bool, Meta(description='Turn an uploaded "42" into 42, as ThingsBoard does.')
    ] = False


NO_PROFILE = Profile()


class BasicCredentials(Struct, frozen=True, forbid_unknown_fields=True):
    """What an MQTT client shows in place of a token. A client id left out may be any."""

    client_id: Annotated[str, Meta(max_length=NAME_LENGTH_MAX)] = ""
    user_name: Annotated[str, Meta(max_length=NAME_LENGTH_MAX)] = ""
    password: Annotated[str, Meta(max_length=NAME_LENGTH_MAX)] = ""

    def __post_init__(self) -> None:
        if not (self.user_name or self.client_id) or (self.password and not self.user_name):
            raise Invalid("basic credentials need a user name, or a client id and no password")

    def hash(self) -> bytes:
        return hash_basic(self.client_id, self.user_name, self.password)


def new_token() -> str:
    return secrets.token_hex(16)


def check_token(token: str) -> str:
    if not 0 < len(token) <= NAME_LENGTH_MAX:
        raise Invalid(f"token must be 1 to {NAME_LENGTH_MAX} characters long")
    if not (token.isprintable() and token == token.strip()):
        raise Invalid("token must not hold a control character, or start or end with a space")
    return token


def hash_basic(client_id: str, user_name: str, password: str) -> bytes:
    """It takes a token's place. It is longer than a token's hash, so none can stand for it."""
    return _hash_parts(client_id, user_name, password) + _hash_parts(client_id, user_name)


def login_of(credential: bytes) -> bytes:
    """The part of `hash_basic` that is the same for any password. A token's hash has none."""
    return credential[_DIGEST_BYTES:]


def _hash_parts(*parts: str) -> bytes:
    encoded = [part.encode(errors="surrogatepass") for part in parts]
    return hashlib.blake2s(msgspec.msgpack.encode(encoded), digest_size=_DIGEST_BYTES).digest()


def hash_token(token: str) -> bytes:
    """Tokens and keys are looked up by this hash, and stored in no other form."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
