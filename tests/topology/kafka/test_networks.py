"""Workers that share nothing, and brokers that want to know who is calling."""

import contextlib
import os
import subprocess
import sys

import pytest

from tests.command import ROOT, fetched, free_port
from tests.conftest import unavailable
from tests.topology.kafka.broker import kafka_server
from tests.topology.kafka.conftest import Cluster
from tests.web import flat_site

SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def test_two_workers_in_separate_namespaces_with_no_shared_file(tmp_path):
    # With a process namespace too, nothing that it starts can outlive it.
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    env = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    if subprocess.run(
        [*isolated, "ip", "link", "add", "type", "veth"], env=env, check=False
    ).returncode:
        unavailable("this needs network namespaces and iproute2")
    kafka_server(tmp_path)  # Skips if there is no Kafka.

    command = [*isolated, sys.executable, "-m", "tests.topology.kafka.two_machines", tmp_path]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)

    assert done.stdout == "300 pages\n", done.stderr


@pytest.fixture
def guarded(tmp_path):
    """A broker with two more listeners: SASL over TLS, by PLAIN or SCRAM, and mutual TLS."""
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext"
    request = [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run(request, check=True, capture_output=True)
    (tmp_path / "both.pem").write_text(key.read_text() + cert.read_text())
    broker = kafka_server(tmp_path / "broker")
    broker.sasl, broker.mutual = (f"127.0.0.1:{free_port()}" for _ in range(2))
    broker.directory.mkdir()
    (broker.directory / "extra.properties").write_text(f"""
listeners=CLIENT://{broker.address},CONTROLLER://{{controller}},SASL://{broker.sasl},MUTUAL://{broker.mutual}
listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.scram-sha-256.sasl.jaas.config={SCRAM}
listener.name.sasl.scram-sha-512.sasl.jaas.config={SCRAM}
listener.name.sasl.plain.sasl.jaas.config=\\
    org.apache.kafka.common.security.plain.PlainLoginModule required user_crawler="open-sesame";
listener.name.mutual.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location={tmp_path / "both.pem"}
ssl.truststore.type=PEM
ssl.truststore.location={cert}
""")
    logins = (f"SCRAM-SHA-{bits}=[name=scram{bits},password=open-sesame]\n" for bits in (256, 512))
    (broker.directory / "scram.txt").write_text("".join(logins))
    with broker:
        yield broker


def test_sasl_and_tls(web, guarded, tmp_path, request):
    cleanup = contextlib.ExitStack()
    request.addfinalizer(cleanup.close)
    cluster = Cluster(tmp_path, guarded, cleanup)
    plain = cluster.config | {"topology.workers": 2, "topology.kafka.connect.secs": 3}
    trust = {"tls.ca.file": str(tmp_path / "cert.pem")}
    sasl = {"brokers": guarded.sasl, "security.protocol": "SASL_SSL", "sasl.username": "crawler"}
    mutual = {"brokers": guarded.mutual, "security.protocol": "SSL"}
    identity = {
        "tls.cert.file": str(tmp_path / "cert.pem"),
        "tls.key.file": str(tmp_path / "key.pem"),
    }

    def run(keys, expect):
        cluster.config = plain | {f"topology.kafka.{key}": value for key, value in keys.items()}
        return cluster.command("run", "--until-idle", "--log-level", "debug", expect=expect).stderr

    login = sasl | trust | {"sasl.password": "open-sesame"}
    scram = [
        login | {"sasl.mechanism": f"SCRAM-SHA-{bits}", "sasl.username": f"scram{bits}"}
        for bits in (256, 512)
    ]
    for keys in (login, *scram, mutual | trust | identity):
        site = web.site(flat_site(5))
        cluster.inject(site.url())
        assert "open-sesame" not in run(keys, expect=0)
        assert set(map(site.url, site.pages)) <= fetched(cluster.out)

    for keys in (login, scram[1]):
        refusal = run(keys | {"sasl.password": "wrong-guess"}, expect=1)
        assert "error: " in refusal
        assert "Authentication failed" in refusal
        assert "wrong-guess" not in refusal
    assert "certificate verify failed" in run(sasl | {"sasl.password": "open-sesame"}, expect=1)
