"""Real Kafka brokers on loopback."""

import asyncio
import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from tests.conftest import unavailable
from tests.frontier_server.servers import SERVICE, ServerProcess, free_port


def kafka_server(directory, name="kafka"):
    found = subprocess.run([*SERVICE, "path", "kafka"], capture_output=True, text=True, check=False)
    if found.returncode:
        unavailable(found.stderr.strip())
    port = free_port()
    server = ServerProcess([*SERVICE, name, str(port), directory], port, directory, start_s=180)
    server.log = directory.with_name(f"{directory.name}-{name}.log")
    return server


class ThreeBrokers(contextlib.ExitStack):
    """A cluster whose `nodes`, by their ids, can be killed and started one at a time."""

    def __init__(self, directory):
        super().__init__()
        self.nodes = {node: kafka_server(directory, f"kafka-{node}") for node in (1, 2, 3)}
        self.address = ",".join(server.address for server in self.nodes.values())

    def __enter__(self):
        with contextlib.ExitStack() as on_error, ThreadPoolExecutor() as pool:
            for server in self.nodes.values():
                on_error.callback(server.kill)
            list(pool.map(ServerProcess.start, self.nodes.values()))  # None starts by itself.
            self.push(on_error.pop_all())
        return self


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with kafka_server(tmp_path_factory.mktemp("kafka") / "broker") as server:
        yield server


def produce(broker, topic, *values):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=broker.address) as producer:
            for value in values:
                await producer.send_and_wait(topic, value, key=b"test", partition=0)

    asyncio.run(send())


def records(broker, prefix):
    """All that is stored in the topics whose names start with `prefix`."""

    async def read():
        async with AIOKafkaConsumer(bootstrap_servers=broker.address) as consumer:
            metadata = await consumer._client.fetch_all_metadata()
            names = [name for name in metadata.topics() if name.startswith(prefix)]
            parts = [TopicPartition(n, p) for n in names for p in metadata.partitions_for_topic(n)]
            consumer.assign(parts)
            await consumer.seek_to_beginning()
            found, total = [], sum((await consumer.end_offsets(parts)).values())
            while len(found) < total:
                found.append(await consumer.getone())
            return found

    return asyncio.run(asyncio.wait_for(read(), 60))


@contextlib.asynccontextmanager
async def administering(broker):
    admin = AIOKafkaAdminClient(bootstrap_servers=broker.address.split(","))
    await admin.start()
    try:
        yield admin
    finally:
        await admin.close()


async def create_topics(broker, *topics):
    """Returns when the broker lists them."""
    async with administering(broker) as admin, asyncio.timeout(30):
        await admin.create_topics(list(topics))
        while not {topic.name for topic in topics} <= set(await admin.list_topics()):
            await asyncio.sleep(0.05)


def leaders(broker, partition):
    """The ids of the brokers that are in sync for a partition, with its leader first."""

    async def describe():
        async with administering(broker) as admin:
            return await admin.describe_topics([partition.topic])

    [topic] = asyncio.run(describe())
    [found] = [each for each in topic["partitions"] if each["partition"] == partition.partition]
    return sorted(found["isr"], key=lambda node: node != found["leader"])
