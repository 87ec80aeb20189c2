"""What the server and a worker process tell each other, as one line of JSON each."""

import msgspec

from headway.rules.scripts.realm import Fault


class Job(msgspec.Struct, frozen=True):
    tenant: str
    source: str
    arguments: tuple[str, str, str, str]
    time_limit_ms: int
    memory_limit_mb: int

    def out_of_time(self, line: int | None = None) -> "Reply":
        cause = f"the script ran past its time limit of {self.time_limit_ms} ms"
        if line is not None:  # QuickJS knows only the last line that could have thrown.
            cause += f" (last seen on line {line})"
        return Reply(Fault(cause), self.time_limit_ms / 1000, hit_limit=True)

    def out_of_memory(self, line: int | None, cpu_s: float) -> "Reply":
        cause = f"the script ran out of memory; its limit is {self.memory_limit_mb} MB"
        return Reply(Fault(cause, line, out_of_memory=True), cpu_s, hit_limit=True)


class Reply(msgspec.Struct, frozen=True):
    result: str | Fault
    cpu_s: float
    hit_limit: bool = False
