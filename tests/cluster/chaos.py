"""The ledger test: numbered messages flow while engines, Kafka and PostgreSQL are made to fail.

    python -m tests.cluster.chaos                     # 100 faults, three brokers
    python -m tests.cluster.chaos --without-fencing   # must fail

Everything runs on loopback, in processes that it starts and ends itself.
"""

import asyncio
import itertools
import json
import random
import re
import secrets
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import asyncpg
import click

from tests.cluster.ledger import COUNTER_SLOT, Discrepancy, Ledger, chain
from tests.cluster.traffic import Traffic, persist
from tests.support.harness import Client, TenantClient
from tests.support.kafka import KafkaCluster, admin_client
from tests.support.postgres import Postgres
from tests.support.process import ServerProcess
from tests.support.waiting import eventually, wait_until

PATIENCE_S = 180
PARTITIONS = 6
ENGINES, ENGINES_MAX = 3, 4
GROUP_TIMEOUT_S = 3
IN_COPY, HOLDING_CURSORS = 1, 2

# A commit that uses COPY stops at either of two points while the test holds that advisory lock.
TRAPS = f"""
CREATE FUNCTION trap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_query() LIKE 'COPY%' THEN
        PERFORM set_config('trap.copied', 'yes', true), pg_advisory_xact_lock_shared({IN_COPY});
    ELSIF TG_TABLE_NAME = 'cursors' AND current_setting('trap.copied', true) = 'yes' THEN
        PERFORM pg_advisory_xact_lock_shared({HOLDING_CURSORS});
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER trap BEFORE INSERT ON readings EXECUTE FUNCTION trap();
CREATE TRIGGER trap AFTER UPDATE ON cursors EXECUTE FUNCTION trap();
"""
TRAPPED = "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'advisory'"
# Python runs this in the engines' processes, and in no other.
UNFENCE = """
from headway.store import statements

fenced = statements.advance_cursors
statements.advance_cursors = lambda source: fenced(source).split("AND cursors.epoch")[0]
"""


def node_of(server):
    return re.findall(r"this is node (\S+),", server.log)[-1]


@asynccontextmanager
async def _unless_locked(database):
    with suppress(asyncpg.LockNotAvailableError):
        async with database.transaction():
            yield


class Chaos:
    chain = staticmethod(chain)
    settings = (("group_timeout_s", GROUP_TIMEOUT_S),)

    def __init__(self, directory, seed, kafka, postgres, cleanup, environment):
        self.rng, self.ledger = random.Random(seed), Ledger()
        self.kafka, self.postgres = kafka, postgres
        self.engines = []
        self._directory, self._cleanup, self._environment = directory, cleanup, environment
        self._token, self._started = secrets.token_urlsafe(24), 0

    async def run(self, faults, say):
        async with self._cluster():
            await self._execute(TRAPS)
            self.traffic = Traffic(self.ledger, self.tenant, self.kafka.bootstrap)
            async with self.traffic.flowing():
                await self._serving()
                for number, fault in enumerate(faults, 1):
                    say(f"{number}: {await self._suffer(fault)}")
            lanes = await self._drained()
            await self._audit_ledger()
        if (done := sum(lane["done"] for lane in lanes)) != self.ledger.sent.total():
            raise Discrepancy(f"{done} of {self.ledger.sent.total()} are counted as done")

    @asynccontextmanager
    async def _cluster(self, engines=ENGINES):
        self.ingress = self._start_node("ingress")
        self.engines = [self._start_node("engine") for _ in range(engines)]
        await asyncio.to_thread(self.ingress.wait_ready, PATIENCE_S)
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session:
            admin = Client(session, self.ingress.url, self._token)
            self.tenant = await TenantClient.create(admin, "acme", partitions=PARTITIONS)
            await self.tenant.push(self.chain())
            yield

    async def _suffer(self, fault):
        started = time.monotonic()
        await fault(self)
        await self._serving()
        return f"{fault.__name__}, {time.monotonic() - started:.1f} s"

    async def _drained(self):
        async def drained():
            lanes = (await persist(self.tenant, "GET", "/lanes")).values()
            return not any(lane["depth"] for lane in lanes) and lanes

        return await eventually(drained, PATIENCE_S, 0.2)

    async def _audit_ledger(self):
        rows = await self._fetch("SELECT entity, body FROM readings ORDER BY sequence")
        counts = await self._fetch("SELECT entity, value FROM state WHERE slot = $1", COUNTER_SLOT)
        self.ledger.audit(
            [(entity, json.loads(body)) for entity, body in rows],
            {entity: int(value) for entity, value in counts},
        )

    def _start_node(self, role):
        self._started += 1
        server = ServerProcess(
            self._directory / f"{role}-{self._started}",
            environment=self._environment,
            kafka=self.kafka.bootstrap,
            database=self.postgres.url,
            admin_token=self._token,
            roles=role,
            **dict(self.settings),
        )
        self._cleanup.callback(server.kill)
        return server.start(wait=False)

    @asynccontextmanager
    async def _database(self):
        connection = await asyncpg.connect(self.postgres.url)
        try:
            yield connection
        finally:
            await connection.close()

    async def _fetch(self, query, *arguments):
        async with self._database() as database:
            return await database.fetch(query, *arguments)

    async def _execute(self, script):
        async with self._database() as database:
            await database.execute(script)

    async def _serving(self, engines=None):
        """Wait until exactly these engines share the partitions, and each partition commits."""
        engines = engines or self.engines
        for engine in engines:
            await asyncio.to_thread(engine.wait_ready, PATIENCE_S)
        nodes, first = {node_of(engine) for engine in engines}, {}
        query = (
            "SELECT partition, writer, sum(version) FROM cursors JOIN partitions "
            "USING (tenant, partition) WHERE writer = owner AND owner = assignee GROUP BY 1, 2"
        )
        async with self._database() as database:

            async def all_commit():
                self.traffic.require_flowing()
                rows = await database.fetch(query)
                moved = [
                    first.setdefault((n, writer), commits) < commits for n, writer, commits in rows
                ]
                return sum(moved) == PARTITIONS and {row["writer"] for row in rows} == nodes

            await eventually(all_commit, PATIENCE_S, 0.1)

    def _take_engine(self):
        return self.engines.pop(self.rng.randrange(len(self.engines)))

    async def scale_up(self):
        if len(self.engines) == ENGINES_MAX:
            await self.scale_down()
        self.engines.append(self._start_node("engine"))

    async def scale_down(self):
        if len(self.engines) < ENGINES:
            self.engines.append(self._start_node("engine"))
        engine = self.engines.pop(self.rng.randrange(ENGINES - 1))
        assert await asyncio.to_thread(engine.terminate, PATIENCE_S) == 0, engine.log[-3000:]

    async def kill_engine(self):
        self.traffic.burst()
        await asyncio.sleep(self.rng.uniform(0, 0.1))
        self._take_engine().kill()
        self.engines.append(self._start_node("engine"))

    async def kill_ingress(self):
        await asyncio.to_thread(self.ingress.restart, wait=False)

    async def freeze(self):
        self.traffic.burst()
        await asyncio.sleep(self.rng.uniform(0, 0.1))
        engine = self.rng.choice(self.engines)
        engine.freeze()
        await self._outlast(engine)

    async def freeze_in_copy(self):
        await self._freeze_at(IN_COPY)

    async def freeze_holding_cursors(self):
        await self._freeze_at(HOLDING_CURSORS)

    async def _freeze_at(self, trap):
        async with self._database() as database:
            await database.execute(f"SELECT pg_advisory_lock({trap})")
            pauses_s = itertools.count(0.5, 1)

            async def trapped():
                # Work piles up behind a blocked commit, however slow the machine is.
                async with _unless_locked(database):
                    # A commit that is already trapped would keep the lock from us.
                    await database.execute("SET LOCAL lock_timeout = '2s'")
                    await database.execute("LOCK TABLE readings IN SHARE MODE")
                    self.traffic.burst()
                    await self.traffic.flush()
                    await asyncio.sleep(next(pauses_s))
                with suppress(AssertionError):
                    return await eventually(lambda: database.fetchval(TRAPPED), 3, 0.05)

            name = await eventually(trapped, PATIENCE_S)
            engine = next(each for each in self.engines if node_of(each).endswith(name.split()[1]))
            engine.freeze()
        await self._outlast(engine)

    async def _outlast(self, frozen):
        """The successors must commit before the frozen engine goes on."""
        await self._serving([engine for engine in self.engines if engine is not frozen])
        frozen.thaw()

    async def restart_kafka(self):
        await asyncio.to_thread(self.kafka.kill)
        await asyncio.to_thread(self.kafka.start)

    async def kill_one_broker(self):
        broker = self.rng.randrange(len(self.kafka.ports))
        await asyncio.to_thread(self.kafka.kill, broker)
        await self._serving()
        await asyncio.to_thread(self.kafka.start, broker)
        await asyncio.to_thread(self._wait_in_sync)

    def _wait_in_sync(self):
        admin = admin_client(self.kafka.bootstrap)

        def in_sync():
            topics = admin.list_topics(timeout=PATIENCE_S).topics.values()
            return all(
                len(p.isrs) == len(p.replicas) for t in topics for p in t.partitions.values()
            )

        wait_until(in_sync, PATIENCE_S, 0.3)

    async def restart_postgres(self):
        self.traffic.burst()
        await asyncio.sleep(self.rng.uniform(0, 0.1))
        await asyncio.to_thread(self.rng.choice((self.postgres.stop, self.postgres.kill)))
        await asyncio.to_thread(self.postgres.start)

    async def push(self):
        self.traffic.burst()
        await self._push()

    async def _push(self):
        await persist(self.tenant, "PUT", "/chains/main", self.chain(self.rng.randrange(10**6)))


FAULTS = (
    *(Chaos.scale_up, Chaos.scale_down, Chaos.kill_engine, Chaos.kill_ingress, Chaos.push),
    *(Chaos.freeze, Chaos.freeze_in_copy, Chaos.freeze_holding_cursors),
    *(Chaos.restart_kafka, Chaos.restart_postgres),
)


def plan(seed, count, kinds):
    """Every kind comes once before any comes again."""
    rng, faults = random.Random(seed), []
    while len(faults) < count:
        faults += rng.sample(kinds, len(kinds))
    return faults[:count]


def run_chaos(directory, seed, faults, brokers=1, fencing=True, say=print):
    """Returns how many messages were sent, or raises `Discrepancy`."""
    environment = {}
    if not fencing:
        (directory / "sitecustomize.py").write_text(UNFENCE)
        environment["PYTHONPATH"] = str(directory)
    with ExitStack() as cleanup:
        postgres = cleanup.enter_context(Postgres(directory / "postgres"))
        kafka = cleanup.enter_context(KafkaCluster(directory / "kafka", brokers))
        chaos = Chaos(directory, seed, kafka, postgres, cleanup, environment)
        try:
            asyncio.run(chaos.run(faults, say))
        except Exception as error:
            error.add_note(f"The seed was {seed}, and the logs are in {directory}.")
            raise
    return chaos.ledger.sent.total()


@click.command()
@click.option("--faults", default=100, help="How many faults.")
@click.option("--seed", default=lambda: secrets.randbelow(10**6), type=int)
@click.option("--brokers", default=3, help="With three or more, single ones are killed too.")
@click.option("--only", multiple=True, type=click.Choice([fault.__name__ for fault in FAULTS]))
@click.option("--without-fencing", is_flag=True, help="Show that the test can fail.")
def main(faults, seed, brokers, only, without_fencing):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kinds = [getattr(Chaos, name) for name in only]
    kinds = kinds or [*FAULTS, *[Chaos.kill_one_broker] * (brokers >= 3)]
    directory = Path(tempfile.mkdtemp(prefix="headway-chaos-"))
    click.echo(f"seed {seed}; the logs are in {directory}, which stays if the run fails")
    schedule = plan(seed, faults, kinds)
    sent = run_chaos(directory, seed, schedule, brokers, not without_fencing, click.echo)
    shutil.rmtree(directory)
    click.echo(f"{faults} faults and {sent:,} messages: none lost, repeated or out of order")


if __name__ == "__main__":
    main()
