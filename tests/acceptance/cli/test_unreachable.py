import pytest
from support.ports import free_port


@pytest.mark.parametrize("command", ["db migrate", "coordinator", "server", "tokens list"])
def test_a_database_that_is_away_is_named_without_its_password(orchestrator, command):
    address = f"127.0.0.1:{free_port()}"
    env = {"ORCHESTRATOR_DATABASE_URL": f"postgresql://me:hunter2@{address}/db"}
    done = orchestrator(*command.split(), env=env, code=3)
    assert f"Postgres at {address}" in done.err and "hunter2" not in done.text


@pytest.mark.parametrize("command", ["coordinator", "worker", "flower"])
def test_a_broker_that_is_away_is_named_without_its_password(cluster, command):
    address = f"127.0.0.1:{free_port()}"
    env = {"ORCHESTRATOR_BROKER_URL": f"redis://:hunter2@{address}/0"}
    env |= {"ORCHESTRATOR_URL": cluster.url, "ORCHESTRATOR_TOKEN": cluster.worker_token}
    done = cluster.admin(command, env=env, code=3)
    assert f"Redis at {address}" in done.err and "hunter2" not in done.text


def test_a_server_that_is_away_is_named_without_the_token(orchestrator):
    address = f"127.0.0.1:{free_port()}"
    env = {"ORCHESTRATOR_URL": f"http://me:hunter2@{address}", "ORCHESTRATOR_TOKEN": "hunter2"}
    done = orchestrator("dags", "list", env=env, code=3)
    assert address in done.err and "hunter2" not in done.text


def test_with_no_cluster_at_all_it_says_how_to_get_one(orchestrator):
    assert "orchestrator up" in orchestrator("runs", "list", "any", code=3).err


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@db/x",
        "hunter2",
        "postgresql://me:p@hunter2@db/x",
        "postgresql://me:hunter2/x",
    ],
)
def test_a_malformed_url_is_refused_without_being_repeated(orchestrator, url):
    done = orchestrator("db", "migrate", env={"ORCHESTRATOR_DATABASE_URL": url}, code=2)
    assert "database URL" in done.err and "hunter2" not in done.text
