"""What new topics get, and what the environment cannot change."""

import asyncio
import os

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.command import fetched
from tests.topology.kafka.broker import administering
from tests.web import flat_site
from topology.kafka.replication import Replication, config_of


@pytest.mark.parametrize(
    ("wanted", "brokers", "defaults", "expected"),
    [
        (None, 1, {}, (1, 1)),
        (None, 2, {}, (2, 1)),
        (None, 9, {"default.replication.factor": "1"}, (3, 2)),
        (None, 9, {"default.replication.factor": "5", "min.insync.replicas": "3"}, (5, 3)),
        (1, 9, {"default.replication.factor": "3", "min.insync.replicas": "2"}, (1, 1)),
        (4, 9, {}, (4, 2)),
    ],
)
def test_a_new_topic_survives_a_broker_where_it_can(wanted, brokers, defaults, expected):
    assert Replication.choose(wanted, brokers, defaults) == expected


def test_a_worker_ignores_other_programs_variables_and_sets_in_sync_replicas(web, cluster, broker):
    site = web.site(flat_site(2))
    cluster.inject(site.url())
    foreign = {
        "BROKER_URL": "amqp://127.0.0.1:1",
        "APP_ENV_PREFIX": "",
        "DJANGO_SETTINGS_MODULE": "absent.settings",
    }

    log = cluster.start(env=os.environ | foreign).finish(timeout=60)

    assert len(fetched(cluster.out)) == 3
    assert "django" not in log.lower()

    async def configuration():
        topic = ConfigResource(ConfigResourceType.TOPIC, f"{cluster.prefix}acks")
        async with administering(broker) as admin:
            [reply] = await admin.describe_configs([topic])
            sources = {entry[0]: entry[3] for entry in reply.resources[0][-1]}
            return await config_of(admin, topic), sources

    config, sources = asyncio.run(configuration())
    assert config["min.insync.replicas"] == "1"
    assert sources["min.insync.replicas"] == sources["retention.ms"]  # Both are the topic's own.
