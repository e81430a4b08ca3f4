"""A cluster behind PgBouncer and Sentinel, with only the Redis rights that the manual lists."""

import re
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import pytest
import requests
from support.cluster import Cluster
from support.command import CHECKOUT, wait_for
from support.faults import ALL_RAN_ONCE, frozen, outcomes
from support.infrastructure import SENTINEL_PASSWORD, Sentinels, pgbouncer, redis_server

from orchestrator.broker import suitability
from orchestrator.broker.celery_app import CELERY_PREFIX
from orchestrator.core.errors import BadInput, Unreachable

PASSWORD = "p@ss/w;rd%"
LOGIN = f"jobs:{quote(PASSWORD, safe='')}"
SECRETS = (PASSWORD, quote(PASSWORD, safe=""), SENTINEL_PASSWORD)
DB = 3
TWO_STEPS = "with DAG(ID):\n    step('a') >> step('b')"


def documented_rights():
    manual = (CHECKOUT / "docs" / "postgres-and-redis.md").read_text()
    rules = re.search(r"ACL SETUSER orchestrator on >PASSWORD (.*?)```", manual, re.DOTALL)[1]
    return rules.replace("/0.", f"/{DB}.").split()


RIGHTS = documented_rights()


class GuardedCluster(Cluster):
    def __init__(self, folder, sentinels, running):
        super().__init__(folder)
        self.sentinels, self._running, self._urls = sentinels, running, {}

    def settings(self, name):
        if not self._urls:
            pooler = pgbouncer(self.postgres.url, jobs="pool_mode=session pool_size=40")
            self._urls["ORCHESTRATOR_DATABASE_URL"] = self._running.enter_context(pooler)["jobs"]
            self._urls["ORCHESTRATOR_BROKER_URL"] = self.sentinels.url(LOGIN, DB)
        return {key: self._urls.get(key, value) for key, value in super().settings(name).items()}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as running:
        sentinels = running.enter_context(Sentinels(f"user jobs on >{PASSWORD} {' '.join(RIGHTS)}"))
        with GuardedCluster(tmp_path_factory.mktemp("guarded"), sentinels, running) as cluster:
            yield cluster.with_workers("w1")


def flower_on_workers(site):
    answer = site.flower("/api/workers?refresh=1")
    return any({"stats", "conf"} <= w.keys() for w in answer.json().values()) and answer.text


def health_says(site, part, words):
    wait_for(lambda: words in site.health()[part], f"{part} to say {words!r}")
    answer = requests.get(f"{site.url}/health", timeout=30)
    assert (answer.status_code, answer.json()["status"]) == (200, "unwell")
    return answer.text


@contextmanager
def failing(site, writes, condition):
    """Postgres answers these writes with this error, whose text no one outside may see."""
    site.sql(
        f"""CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE {condition} USING MESSAGE = 'of a secret DAG'; END $$;
        CREATE TRIGGER fail BEFORE {writes} EXECUTE FUNCTION fail()"""
    )
    try:
        yield
    finally:
        site.sql("DROP FUNCTION fail CASCADE")


def test_a_redis_that_cannot_serve_is_refused_by_name(site):
    master, replica = site.sentinels.master, site.sentinels.replica
    admin = site.sentinels.admin(master)

    def refusal(url, error=BadInput):
        with pytest.raises(error) as refused:
            suitability.require(url)
        return str(refused.value)

    for right in RIGHTS:
        others = [other for other in RIGHTS if other != right]
        admin.execute_command("ACL SETUSER", "short", "reset", "on", ">pw", *others)
        lack = {"~": "a key", "&": "a channel"}.get(right[0], right[1:].upper().partition("|")[0])
        assert lack in refusal(f"redis://short:pw@127.0.0.1:{master.port}/{DB}"), right
    admin.acl_log_reset()
    assert "read-only replica" in refusal(f"redis://{LOGIN}@127.0.0.1:{replica.port}/{DB}")
    assert "out of range" in refusal(f"redis://{LOGIN}@127.0.0.1:{master.port}/99")
    url = site.sentinels.url(LOGIN, DB)
    assert "sentinel_password" in refusal(f"{url}x", Unreachable)
    assert "master named other" in refusal(url.replace("=jobs", "=other"), Unreachable)
    with redis_server("cluster-enabled yes") as node:
        env = {"ORCHESTRATOR_BROKER_URL": f"redis://127.0.0.1:{node.port}"}
        for service in ("coordinator", "server"):
            assert "cluster mode" in site.admin(service, env=env, code=2).err
        assert "cluster mode" in refusal(f"redis://127.0.0.1:{node.port}/1")


def test_health_says_when_redis_takes_a_right_away(site):
    admin = site.sentinels.admin(site.sentinels.master)
    admin.execute_command("ACL SETUSER", "jobs", "-llen")
    health_says(site, "broker", "the command LLEN")
    admin.execute_command("ACL SETUSER", "jobs", "+llen")
    admin.acl_log_reset()
    site.wait_until_healthy()


def test_every_service_follows_a_failover(site, probe):
    site.start_flower()
    probe.hold("a")
    run = probe.start(site, TWO_STEPS)
    probe.wait_for("start")
    shown = wait_for(lambda: flower_on_workers(site), "a reply to Flower")
    assert not any(secret in shown for secret in SECRETS)
    assert site.sentinels.admin(site.sentinels.master).acl_log() == []
    promoted = site.sentinels.admin(site.sentinels.replica, DB)

    with frozen(site.sentinels.master.pid):  # worse than dead: its connections stay open
        wait_for(lambda: promoted.info("replication")["role"] == "master", "the failover")
        probe.release()
        assert outcomes(run.wait()) == ALL_RAN_ONCE
        site.wait_until_healthy()
        wait_for(lambda: promoted.pubsub_numpat() == 2, "the worker and Flower to subscribe")
        seen = len(site.flower("/api/tasks").json())
        site.trigger(probe.dag_id).wait()
        wait_for(lambda: len(site.flower("/api/tasks").json()) >= seen + 2, "events in Flower")
        wait_for(lambda: promoted.pubsub_numsub(f"orchestrator:{DB}:wakeups")[0][1], "wake-ups")
        assert promoted.acl_log() == [] and promoted.keys(f"{CELERY_PREFIX}*")
        site.sentinels.master.stop()
    queues = site.flower("/api/queues/length").json()["active_queues"]
    assert queues == [{"name": "default", "messages": 0}]
    logs = "".join(service.output() for service in site.services.values())
    assert not any(secret in logs for secret in SECRETS)


def test_health_says_when_postgres_takes_no_writes(site):
    site.sql("ALTER DATABASE postgres SET default_transaction_read_only = on")
    end_all = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid != pg_backend_pid()"""
    site.sql(end_all)
    health_says(site, "database", "read-only")
    site.sql("SET TRANSACTION READ WRITE; ALTER DATABASE postgres RESET ALL")
    site.sql(end_all)
    site.wait_until_healthy()


def test_health_says_when_the_coordinator_fails_or_the_disk_is_full(site, probe):
    probe.submit(site, TWO_STEPS)
    with failing(site, "DELETE ON events", "division_by_zero"):
        assert "secret" not in health_says(site, "coordinator", "keep failing (DivisionByZero)")
    wait_for(lambda: site.health()["coordinator"] == "ok")

    queueing = "UPDATE ON task_instances FOR EACH ROW WHEN (NEW.state = 'queued')"
    with failing(site, queueing, "division_by_zero"):
        assert site.trigger(probe.dag_id).wait()["state"] == "failed"
    said = health_says(site, "coordinator", "contained a fault")
    assert "secret" not in said and probe.dag_id not in said
    site.sql("UPDATE coordinator_faults SET seen_at = seen_at - interval '1 minute'")
    site.wait_until_healthy()

    with failing(site, "INSERT ON runs", "disk_full"):
        assert site.request("POST", f"/dags/{probe.dag_id}/runs", {}).status_code == 503
        health_says(site, "database", "disk full")
