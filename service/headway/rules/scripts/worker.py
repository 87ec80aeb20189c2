"""The worker process, which runs slow calls under their full limits."""

import os
import signal
import sys
import time
from queue import SimpleQueue
from threading import Thread

import msgspec

from headway.rules.scripts.jobs import Job, Reply
from headway.rules.scripts.realm import FAILED, Fault, Interrupted, Realm

NICENESS = 10
# QuickJS looks at the time only between steps, and one step of a built-in can take minutes.
KILL_GRACE_S = 0.25
REALMS_MAX = 32

# A context a script, so that none is left with another's garbage. The least recently used is first.
_realms: dict[tuple[str, str], Realm] = {}


def _attempt(job: Job, realm: Realm) -> Reply:
    call = realm.load(job.source).one
    limit_s = job.time_limit_ms / 1000
    realm.set_limits(limit_s, job.memory_limit_mb)
    signal.setitimer(signal.ITIMER_PROF, limit_s + KILL_GRACE_S)
    started = time.thread_time()
    try:
        answer = call(*job.arguments)
        result = realm.fault_in(answer) if answer.startswith(FAILED) else answer
    except Interrupted as error:
        cause, _, stack = str(error).partition("\n")
        result = realm.fault(cause, stack)
    cpu_s = time.thread_time() - started
    signal.setitimer(signal.ITIMER_PROF, 0)
    if isinstance(result, str):
        return job.out_of_time() if cpu_s > limit_s else Reply(result, cpu_s)
    if result.cause == "null" and "throw null" in job.source:
        return Reply(Fault("the script threw null"), cpu_s)
    if result.out_of_memory:
        return job.out_of_memory(result.line, cpu_s)
    if cpu_s > limit_s or result.cause == "InternalError: interrupted":
        return job.out_of_time(result.line)
    return Reply(result, cpu_s)


def _run(job: Job) -> Reply:
    key = job.tenant, job.source
    used = _realms.pop(key, None)
    realm = used or Realm()
    reply = _attempt(job, realm)
    if used and isinstance(reply.result, Fault) and reply.result.out_of_memory:
        del used, realm
        return _run(job)  # The garbage of earlier calls must not fail this one.
    if not reply.hit_limit and not realm.is_cluttered():
        _realms[key] = realm
        if len(_realms) > REALMS_MAX:
            del _realms[next(iter(_realms))]
    return reply


def _read_until_parent_ends(lines: SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        lines.put(line)
    os._exit(0)


def main() -> None:
    os.nice(NICENESS)
    lines: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_read_until_parent_ends, args=(lines,), daemon=True).start()
    while True:
        reply = _run(msgspec.json.decode(lines.get(), type=Job))
        sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
