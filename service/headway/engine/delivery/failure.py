"""How an attempt fails."""


class CallFailed(Exception):
    """Trying again would not help."""

    def __init__(self, cause: str, metadata: dict[str, str] | None = None) -> None:
        self.cause = cause
        self.metadata = metadata or {}

    def __str__(self) -> str:
        """Follows `cause`, which is redacted on the way up."""
        return self.cause


class AttemptFailed(CallFailed):
    """The destination may yet take the call."""

    retry_after_s: float = 0


class Blocked(CallFailed):
    """The operator has not allowed this destination."""
