"""A broker with TLS, SASL and access lists, on which the test's user may not create topics."""

import asyncio
import os
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiokafka.protocol.admin import CreateAclsRequest

from tests.comparing import assert_same_closes, read_lines
from tests.workers import kafka_options, read_topic, running_worker, tickertide
from tickertide.errors import BrokerError
from tickertide.settings import Cluster
from tickertide.streams.kafka import connection
from tickertide.streams.kafka.local import free_port, running_broker
from tickertide.streams.kafka.topics import ensure_topics

PASSWORD = "s3cret-of-the-test"
TOPIC, GROUP, PREFIXED, ALLOW, READ, WRITE, DELETE = 2, 3, 4, 3, 3, 4, 6


@pytest.fixture(scope="module")
def secure(java, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    key, certificate, both = (folder / name for name in ("key.pem", "certificate.pem", "both.pem"))
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *subject]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    plain, tls, sasl, controller = (f"127.0.0.1:{free_port()}" for _ in range(4))
    module = "org.apache.kafka.common.security"
    settings = [
        f"listeners=PLAINTEXT://{plain},SSL://{tls},SASL_SSL://{sasl},CONTROLLER://{controller}",
        f"controller.quorum.voters=1@{controller}",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={both}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={certificate}",
        "ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required "
        f'user_ann="{PASSWORD}";',
        *(
            f"listener.name.sasl_ssl.scram-sha-{bits}.sasl.jaas.config={module}.scram.ScramLoginModule required;"
            for bits in (256, 512)
        ),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:CN=test",
        "auto.create.topics.enable=false",
    ]
    with running_broker(int(plain.rpartition(":")[2]), folder, settings) as broker:
        for bits in (256, 512):
            change = ["--alter", "--add-config", f"SCRAM-SHA-{bits}=[password={PASSWORD}]", "--user", "ann"]
            tool = [*broker.args[:-2], "kafka.admin.ConfigCommand", "--bootstrap-server", plain, *change]
            subprocess.run(tool, check=True, capture_output=True)
        asyncio.run(allow(Cluster(plain)))
        login = Cluster(
            sasl,
            tls=True,
            tls_ca=certificate,
            sasl_mechanism="PLAIN",
            sasl_username="ann",
            sasl_password=PASSWORD,
        )
        mutual = Cluster(tls, tls=True, tls_ca=certificate, tls_cert=certificate, tls_key=key)
        yield SimpleNamespace(admin=Cluster(plain), login=login, mutual=mutual)


async def allow(admin_cluster):
    await ensure_topics(admin_cluster)
    async with connection.administering(admin_cluster) as admin:
        for resource, operation in ((TOPIC, READ), (TOPIC, WRITE), (TOPIC, DELETE), (GROUP, READ)):
            await admin._send_request(
                CreateAclsRequest(resource, "tickertide.", PREFIXED, "User:ann", "*", operation, ALLOW)
            )


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_each_mechanism_logs_in_and_a_wrong_password_is_named(secure, mechanism):
    cluster = replace(secure.login, sasl_mechanism=mechanism)
    assert asyncio.run(ensure_topics(cluster))["tweets"] == 4
    with pytest.raises(BrokerError, match="refused the login") as refusal:
        asyncio.run(ensure_topics(replace(cluster, sasl_password="wrong-password")))
    assert "wrong-password" not in str(refusal.value)


def test_a_client_certificate_is_accepted_and_an_unknown_server_is_not(secure):
    assert asyncio.run(ensure_topics(secure.mutual))["journal"] == 1
    with pytest.raises(BrokerError, match=r"TLS with Kafka .* certificate"):
        asyncio.run(ensure_topics(replace(secure.mutual, tls_ca=None)))


def test_missing_options_and_forbidden_topics_are_named(secure, monkeypatch):
    monkeypatch.setattr(connection, "_STARTUP_SECONDS", 0)
    for cluster in (Cluster(secure.login.broker), replace(secure.login, sasl_mechanism=None)):
        with pytest.raises(BrokerError, match="TLS and SASL options"):
            asyncio.run(ensure_topics(cluster))
    with pytest.raises(BrokerError, match=r"would not create tickertide\.other\.\w+ .* made ahead"):
        asyncio.run(ensure_topics(replace(secure.login, prefix="tickertide.other.")))


def test_publish_and_worker_run_on_topics_made_ahead_and_log_no_secret(secure, invented, replayed, tmp_path):
    options = ["--tls-ca", secure.login.tls_ca, "--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", "ann"]
    env = os.environ | {"TICKERTIDE_SASL_PASSWORD": PASSWORD}
    files = [part for source, path in invented.items() for part in (f"--{source}", path)]
    sent = tickertide("publish", *kafka_options(secure.login), *options, *files, env=env)
    with running_worker(secure.login, tmp_path, *options, env=env) as worker:
        total = sum(len(read_lines(path)) for path in invented.values())
        worker.wait(
            lambda: (
                worker.metric("tickertide_records_total") == total
                and not worker.metric("tickertide_open_days")
            )
        )
        assert worker.stop() == 0
    assert_same_closes(read_topic(secure.admin, "signals"), read_lines(replayed / "signals.jsonl"))
    assert PASSWORD not in sent.stdout + sent.stderr + worker.log() + repr(secure.login)
