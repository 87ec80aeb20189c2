import logging
import random

import pytest

from headway.engine.delivery.failure import Blocked
from headway.engine.delivery.guard import Guard
from tests.fuzz.seeds import SEED


@pytest.fixture(autouse=True, scope="module")
def no_calls():
    """Every lookup and every sender's connection starts here, so generated hosts go nowhere."""

    async def refuse(guard, host, port):
        raise Blocked("nothing is called while fuzzing")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Guard, "resolve", refuse)
        yield


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    """A bug in a node or a background task shows only in the log."""
    yield
    records = [each for each in caplog.get_records("call") if each.name != "headway.chain"]
    errors = [each for each in records if each.levelno >= logging.ERROR]
    assert {
        (each.getMessage(), repr(each.exc_info and each.exc_info[1])) for each in errors
    } == set()


@pytest.fixture
def chance():
    return random.Random(SEED)
