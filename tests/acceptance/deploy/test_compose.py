"""Runs docker-compose.yml without containers: only its host names and ports are replaced."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from graphlib import TopologicalSorter
from pathlib import Path

import psycopg2
import pytest
import requests
import yaml
from dotenv import dotenv_values
from support.command import CHECKOUT, wait_for
from support.flower_login import open_flower
from support.ports import free_port

from orchestrator.config import settings
from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.servers import programs
from orchestrator.standalone.servers.postgres import StandalonePostgres

COMPOSE = (CHECKOUT / "docker-compose.yml").read_text()
VARIABLE = re.compile(r"\$\{(\w+):([-?])([^}]*)\}")
SERVICES = yaml.safe_load(COMPOSE)["services"]

SECRET_SETTINGS = {setting.name for setting in settings.ALL if setting.secret}
DATABASE, BROKER, TOKEN = settings.DATABASE_URL.name, settings.BROKER_URL.name, settings.TOKEN.name
SECRETS_OF = {
    "migrate": {DATABASE},
    "worker-token": {DATABASE, TOKEN},
    "coordinator": {DATABASE, BROKER},
    "server": {DATABASE, BROKER, settings.SECRET_KEY.name, settings.OIDC_CLIENT_SECRET.name},
    "worker": {BROKER, TOKEN},
    "flower": {BROKER, settings.FLOWER_AUTH.name},
}

DAG = """
from airflow.decorators import dag, task

@dag(schedule=None)
def deployed():
    @task
    def add():
        return 1 + 2
    add()

deployed()
"""


def make_secrets(folder):
    (folder / "deploy").mkdir(exist_ok=True)
    script = shutil.copy(CHECKOUT / "deploy" / "make-secrets", folder / "deploy")
    return subprocess.run([script], capture_output=True)


def load_services(secrets, ports):
    def value(variable):
        name, operator, default = variable.groups()
        return secrets[name] if operator == "?" else secrets.get(name, default)

    def on_this_machine(address):
        return f"{'127.0.0.1:' if address[1] else ''}{ports[address[2]]}"

    text = VARIABLE.sub(value, COMPOSE).replace("0.0.0.0", "127.0.0.1")
    text = re.sub(rf"(postgres:|redis:|server:)?\b({'|'.join(ports)})\b", on_this_machine, text)
    return yaml.safe_load(text)["services"]


class Processes:
    """Stands in for the container engine."""

    def __init__(self, folder, running):
        assert make_secrets(folder).returncode == 0
        self.secrets = dotenv_values(folder / ".env")
        self._folder, self._running = folder, running
        self._postgres = running.enter_context(StandalonePostgres(folder / "postgres"))
        self.ports = {port: free_port() for port in ("6379", "8080", "5555")}
        self.ports["5432"] = self._postgres.port
        self.services = load_services(self.secrets, self.ports)
        self.children = {}
        tools = (Path(sys.executable).parent, programs.postgres_folder(), os.environ["PATH"])
        self._path = os.pathsep.join(map(str, tools))

    def up(self):
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            for needed, terms in needs[name].items():
                self.wait_until(needed, terms["condition"])
            self._start(name)

    def wait_until(self, name, condition):
        if condition == "service_completed_successfully":
            self.children[name].finish()
        elif condition == "service_healthy":
            _, *check = self.services[name]["healthcheck"]["test"]
            wait_for(lambda: self.exec(name, *check).returncode == 0, f"a healthy {name}")

    def exec(self, name, *command, **variables):
        environment = {**self._environment(name), **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def _environment(self, name):
        from_image = {"PATH": self._path, "ORCHESTRATOR_HOME": str(self._folder / f"{name}-home")}
        given = self.services.get(name, {}).get("environment", {})
        return from_image | {variable: value or "" for variable, value in given.items()}

    def _start(self, name):
        if name == "postgres":
            self._create_database(self.services[name]["environment"])
            return
        command = self.services[name]["command"]
        if name == "redis":
            here = ["--bind", "127.0.0.1", "--port", str(self.ports["6379"]), "--dir", self._folder]
            command = [*command, *here]
        environment = self._environment(name)
        child = ChildProcess(
            name, command, logs=self._folder, environment=environment, stopping=StopPolicy()
        )
        self._running.callback(child.stop)
        self.children[name] = child

    def _create_database(self, wanted):
        """What the Postgres image does with its variables."""
        with closing(psycopg2.connect(self._postgres.url)) as connection:
            connection.autocommit = True
            sql = connection.cursor().execute
            sql(f"CREATE DATABASE {wanted['POSTGRES_DB']}")
            sql(f"ALTER ROLE {wanted['POSTGRES_USER']} PASSWORD %s", [wanted["POSTGRES_PASSWORD"]])


@pytest.fixture
def compose(tmp_path):
    with ExitStack() as running:
        yield Processes(tmp_path, running)


def autoscaler_series():
    scaler, _ = yaml.safe_load_all((CHECKOUT / "deploy/kubernetes/autoscaling.yaml").read_text())
    return [trigger["metadata"]["valueLocation"] for trigger in scaler["spec"]["triggers"]]


def test_the_compose_files_commands_make_a_healthy_cluster_that_runs_a_dag(compose, tmp_path):
    compose.up()
    for name in compose.services.keys() - {"migrate", "worker-token"}:
        compose.wait_until(name, "service_healthy")

    create = ("orchestrator", "tokens", "create", "first", "--role", "admin")
    token = compose.exec("server", *create).stdout.strip()
    url = f"http://127.0.0.1:{compose.ports['8080']}"

    def client(*arguments):
        access = {"ORCHESTRATOR_URL": url, "ORCHESTRATOR_TOKEN": token}
        done = compose.exec("laptop", "orchestrator", *arguments, **access)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "deployed.py").write_text(DAG)
    client("submit", tmp_path / "dags")
    run = json.loads(client("dags", "trigger", "deployed", "--wait", "--json"))
    assert run["tasks"]["add"]["return_value"] == 3

    flower = f"http://127.0.0.1:{compose.ports['5555']}"
    assert requests.get(flower).status_code == 401
    assert requests.get(flower, auth=("admin", compose.secrets["FLOWER_PASSWORD"])).ok
    assert "Flower</title>" in open_flower(url, token, compose.ports["5555"]).text

    metrics = requests.get(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"}).text
    served = {line.rpartition(" ")[0] for line in metrics.splitlines()}
    assert served >= set(autoscaler_series())

    def register(name="compose-workers", **variables):
        command = ("orchestrator", "tokens", "register", name)
        done = compose.exec("worker-token", *command, **variables)
        return f"{done.returncode} {done.stdout}{done.stderr}"

    assert register().startswith("0 compose-workers is registered already")
    assert re.match("2 .*43 to 150 random", register(ORCHESTRATOR_TOKEN="orc_guessable"))
    assert re.match("2 .*with the role admin", register("first", ORCHESTRATOR_TOKEN=token))
    assert re.match("2 .*Revoke it", register(ORCHESTRATOR_TOKEN=(other := "orc_" + "7" * 64)))
    client("tokens", "revoke", "compose-workers")
    assert re.match("2 .*is revoked", register())
    assert register(ORCHESTRATOR_TOKEN=other).startswith("0 Registered")


def test_no_secret_has_a_default_and_ports_are_published_on_loopback_only():
    defaulted = [
        name for name, operator, text in VARIABLE.findall(COMPOSE) if operator == "-" and text
    ]
    assert not [name for name in defaulted if re.search("PASSWORD|KEY|TOKEN|SECRET", name)]
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_in_compose_a_service_gets_only_the_secrets_and_the_network_that_it_needs():
    for name, needed in SECRETS_OF.items():
        assert SECRET_SETTINGS & SERVICES[name]["environment"].keys() == needed, name
        has_route = "database" in SERVICES[name].get("networks", ())
        assert has_route == (DATABASE in needed), name
    assert SERVICES["postgres"]["networks"] == ["database"]


def test_in_kubernetes_only_the_server_gets_the_whole_secret():
    files = (CHECKOUT / "deploy" / "kubernetes").glob("*.yaml")
    objects = [each for file in files for each in yaml.safe_load_all(file.read_text())]
    pods = [o["spec"]["template"]["spec"] for o in objects if o["kind"] in ("Deployment", "Job")]
    containers = {c["name"]: c for p in pods for c in p["containers"] + p.get("initContainers", [])}
    whole = {"secretRef": {"name": "orchestrator"}}
    assert whole in containers.pop("server")["envFrom"]
    for name, container in containers.items():
        assert whole not in container.get("envFrom", ())
        assert SECRET_SETTINGS & {each["name"] for each in container["env"]} <= SECRETS_OF[name]


def test_compose_drains_the_workers_before_it_replaces_anything_that_they_need():
    needs = SERVICES["worker"]["depends_on"]
    assert needs.keys() == SERVICES.keys() - {"worker", "flower"}
    assert all(terms["restart"] for terms in needs.values())


def test_secrets_are_private_and_never_overwritten(tmp_path):
    make_secrets(tmp_path)
    first = dotenv_values(tmp_path / ".env")
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert len(set(first.values())) == len(first) == 5
    assert make_secrets(tmp_path).returncode == 0
    assert dotenv_values(tmp_path / ".env") == first


def test_the_secrets_of_the_first_release_gain_a_workers_token(tmp_path):
    names = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "FLOWER_PASSWORD", "ORCHESTRATOR_SECRET_KEY")
    old = dict.fromkeys(names, "kept") | {"WORKERS": "3"}
    (tmp_path / ".env").write_text("\n".join(map("=".join, old.items())))  # no newline at its end
    make_secrets(tmp_path)
    new = dotenv_values(tmp_path / ".env")
    assert new.pop("WORKER_TOKEN").startswith("orc_") and new == old
