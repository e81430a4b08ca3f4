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
from support.ports import free_port

from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.servers import programs
from orchestrator.standalone.servers.postgres import StandalonePostgres

COMPOSE = (CHECKOUT / "docker-compose.yml").read_text()
VARIABLE = re.compile(r"\$\{(\w+):([-?])([^}]*)\}")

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
        return secrets[name] if operator == "?" else default

    def on_this_machine(address):
        return f"{'127.0.0.1:' if address[1] else ''}{ports[address[2]]}"

    text = VARIABLE.sub(value, COMPOSE).replace("0.0.0.0", "127.0.0.1")
    text = re.sub(rf"(postgres:|redis:)?\b({'|'.join(ports)})\b", on_this_machine, text)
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
        else:
            _, *check = self.services[name]["healthcheck"]["test"]
            wait_for(lambda: self.exec(name, *check).returncode == 0, f"a healthy {name}")

    def exec(self, name, *command, **variables):
        environment = {**self._environment(name), **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def _environment(self, name):
        from_image = {"PATH": self._path, "ORCHESTRATOR_HOME": str(self._folder / f"{name}-home")}
        return {**from_image, **self.services.get(name, {}).get("environment", {})}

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
    for name in compose.services.keys() - {"migrate"}:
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

    metrics = requests.get(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"}).text
    served = {line.rpartition(" ")[0] for line in metrics.splitlines()}
    assert served >= set(autoscaler_series())


def test_no_secret_has_a_default_and_ports_are_published_on_loopback_only():
    defaulted = {name for name, operator, _ in VARIABLE.findall(COMPOSE) if operator == "-"}
    assert not [name for name in defaulted if "PASSWORD" in name or "KEY" in name]
    services = yaml.safe_load(COMPOSE)["services"].values()
    hosts = {port.split(":")[0] for service in services for port in service.get("ports", [])}
    assert hosts == {"127.0.0.1"}


def test_secrets_are_private_and_never_overwritten(tmp_path):
    make_secrets(tmp_path)
    first = dotenv_values(tmp_path / ".env")
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert len(set(first.values())) == len(first) == 4
    assert make_secrets(tmp_path).returncode == 2
    assert dotenv_values(tmp_path / ".env") == first
