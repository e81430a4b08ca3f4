"""A real cluster of separate processes: Postgres, Redis, coordinators, workers and the server."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from itertools import count
from urllib.parse import quote

import psycopg2
import redis
import requests
from support.command import PROGRAM, Command, clean_environment, wait_for
from support.ports import free_port

from orchestrator.broker.celery_app import CELERY_PREFIX
from orchestrator.core.permissions import DATABASE_ACCESS, Role
from orchestrator.services.access import tokens
from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.servers.postgres import StandalonePostgres
from orchestrator.standalone.servers.redis import StandaloneRedis
from orchestrator.store import schema
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.secrets.cipher import new_key

DEFAULT_LIST = f"{CELERY_PREFIX}default"  # where the default queue is in Redis
FLOWER_LOGIN = ("watcher", "flower-password")
_NOW = StopPolicy(ask=signal.SIGKILL)


class Cluster:
    """`workers` start with it, by name and slots. `variables` go into any worker's environment."""

    def __init__(self, folder, *, lease=None, postgres=None, workers=None, **variables):
        self.folder = folder
        self.postgres = StandalonePostgres(folder / "postgres", postgres or {})
        self.redis = StandaloneRedis(folder / "redis")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = new_key()
        self.services = {}
        self._first_workers = workers or {}
        self._worker_variables = {"ORCHESTRATOR_LEASE_SECONDS": lease, **variables}
        self._numbers = count(1)
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as self._stack:
            (self.folder / "logs").mkdir(parents=True)
            self._stack.enter_context(self.postgres)
            self._stack.enter_context(self.redis)
            self._stack.callback(self._stop_services)
            self.stores_ready_at = time.monotonic()
            self.admin = Command(**self.settings("admin"))
            self.token = self._prepare_database()
            self._launch_server()
            self.start_coordinator()
            self.cli = self.client(self.token)
            self._wait_for_server()
            self._make_worker_token()
            for name, slots in self._first_workers.items():
                self.start_worker(name, slots)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _prepare_database(self):
        """Returns an admin's token. Done in this process, it saves each cluster two seconds."""
        with closing(Postgres(self.postgres.url, timeouts=False)) as database:
            schema.migrate(database)
            year = timedelta(days=365)
            return tokens.create(database, DATABASE_ACCESS, "admin", Role.ADMIN, None, year)

    def _stop_services(self):
        for service in self.services.values():
            service.ask_to_stop()
        for service in self.services.values():
            service.stop()

    def settings(self, name):
        return {
            "ORCHESTRATOR_DATABASE_URL": self.postgres.url,
            "ORCHESTRATOR_BROKER_URL": self.redis.url,
            "ORCHESTRATOR_SECRET_KEY": self.key,
            "ORCHESTRATOR_PUBLIC_URL": self.url,
            "ORCHESTRATOR_HOME": self.folder / "homes" / name,
        }

    def client(self, token):
        """The command line of someone who has only the URL and a token."""
        home = self.folder / "homes" / "client"
        return Command(ORCHESTRATOR_URL=self.url, ORCHESTRATOR_TOKEN=token, ORCHESTRATOR_HOME=home)

    def new_token(self, name, role, **more):
        return self.api("POST", "/tokens", {"name": name, "role": role, **more})["token"]

    # Services

    def start(self, name, *arguments, prefix=(), **variables):
        if old := self.services.get(name):
            old.stop()
        self.services[name] = ChildProcess(
            name,
            [*prefix, *PROGRAM, *map(str, arguments)],
            logs=self.folder / "logs",
            environment=clean_environment(**(self.settings(name) | variables)),
            stopping=_NOW,
        )
        return self.services[name]

    def start_server(self, **variables):
        self._launch_server(**variables)
        return self._wait_for_server()

    def _launch_server(self, **variables):
        self.start("server", "server", "--port", self.port, **variables)

    def _wait_for_server(self):
        server = self.services["server"]
        server.wait_until(lambda: server.listens_on(self.port), 60)
        return server

    def start_coordinator(self, name="coordinator"):
        return self.start(name, "coordinator")

    def start_worker(self, name, slots=4, queues="default", prefix=(), **variables):
        arguments = ("worker", "--name", name, "--slots", slots, "--queues", queues)
        variables = self._worker_settings() | self._worker_variables | variables
        return self.start(name, *arguments, prefix=prefix, **variables)

    def _make_worker_token(self):
        self.worker_token = self.new_token("shared-workers", "worker")

    def _worker_settings(self):
        return {
            "ORCHESTRATOR_URL": self.url,
            "ORCHESTRATOR_TOKEN": self.worker_token,
            "ORCHESTRATOR_DATABASE_URL": None,
            "ORCHESTRATOR_SECRET_KEY": None,
            "ORCHESTRATOR_PUBLIC_URL": None,
        }

    def start_other_server(self, name, port=None, **variables):
        """Starts one more server, and returns its URL."""
        port = port or free_port()
        server = self.start(name, "server", "--port", port, **variables)
        server.wait_until(lambda: server.listens_on(port), 60)
        return f"http://127.0.0.1:{port}"

    def start_flower(self):
        port = free_port()
        login = ":".join(FLOWER_LOGIN)
        flower = self.start("flower", "flower", "--port", port, ORCHESTRATOR_FLOWER_AUTH=login)
        flower.wait_until(lambda: flower.listens_on(port), 60)
        self.flower_url = f"http://127.0.0.1:{port}"

    def with_workers(self, *names, **options):
        """Starts them, and waits until they take work."""
        for name in names:
            self.start_worker(name, **options)
        for name in names:  # one of the same name may still be listed
            wait_for(lambda name=name: f"{name} serves" in self.services[name].output(), name)
        self.wait_until_healthy()
        wait_for(lambda: self.consuming() >= set(names), f"workers {names}")
        return self

    def consuming(self):
        return {w["name"] for w in self.api("GET", "/workers") if w["status"] == "consuming"}

    def health(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/health", timeout=30).json()
        return {}

    def wait_until_healthy(self):
        wait_for(lambda: self.health().get("status") == "ok", f"health; see {self.folder}/logs")

    def signal(self, name, number):
        os.kill(self.services[name].pid, number)

    def retire(self, name):
        self.signal(name, signal.SIGTERM)
        wait_for(lambda: self.services[name].exit_code is not None, f"{name} to stop")

    def kill(self, name):
        self.signal(name, signal.SIGKILL)
        wait_for(lambda: self.services[name].exit_code is not None)

    # Looking inside

    def sql(self, statement, *values):
        with closing(psycopg2.connect(self.postgres.url)) as db, db.cursor() as cursor:
            db.autocommit = True
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def broker(self):
        return redis.Redis.from_url(self.redis.url, socket_timeout=10)

    def flower(self, route, method="GET", **options):
        url = f"{self.flower_url}{route}"
        return requests.request(method, url, auth=FLOWER_LOGIN, timeout=30, **options)

    # The API

    def request(self, method, route, body=None, token=None, **options):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        url = f"{self.url}/api/v1{route}"
        return requests.request(method, url, json=body, headers=headers, timeout=60, **options)

    def page(self, path, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return requests.get(self.url + path, headers=headers, timeout=60)

    def api(self, method, route, body=None, **query):
        response = self.request(method, route, body, params=query)
        assert response.ok, response.text
        return response.json() if response.content else None

    def submit(self, path, *arguments):
        """Under a name of its own, so that tests can share a cluster."""
        named = () if "--name" in arguments else ("--name", f"bundle{next(self._numbers)}")
        return self.cli("submit", path, *named, *arguments)

    def trigger(self, dag_id, conf=None, **body):
        run = self.api("POST", f"/dags/{dag_id}/runs", {"conf": conf, **body})
        return Run(self, dag_id, run["run_id"])

    def run(self, dag_id, run_id):
        return Run(self, dag_id, run_id)

    def runs(self, dag_id):
        return self.api("GET", f"/dags/{dag_id}/runs", limit=1000)


class Run:
    def __init__(self, cluster, dag_id, run_id):
        self.cluster, self.dag_id, self.run_id = cluster, dag_id, run_id
        self.ids = (dag_id, run_id)
        self.route = f"/dags/{dag_id}/runs/{quote(run_id, safe='')}"

    def show(self):
        return self.cluster.api("GET", self.route)

    def wait(self, seconds=90):
        """The whole run, once it has ended."""

        def has_ended():
            response = self.cluster.request("GET", self.route, params={"detail": "run"})
            return response.ok and response.json()["ended_at"]

        wait_for(has_ended, f"the end of {self.ids}; see {self.cluster.folder}/logs", seconds)
        return self.show()

    def wait_for(self, name, seconds=60, **wanted):
        """The task, once it is there and has these values. Its run too may be yet to come."""

        def matching():
            response = self.cluster.request("GET", self.route)
            task = response.ok and response.json()["tasks"].get(name)
            return task if task and wanted.items() <= task.items() else None

        return wait_for(matching, f"{name} to have {wanted}", seconds)

    def task(self, task_id, **query):
        return self.cluster.api("GET", f"{self.route}/tasks/{task_id}", **query)

    def log(self, task_id, **query):
        route = f"{self.route}/tasks/{task_id}/log"
        return self.cluster.request("GET", route, params=query).content.decode(errors="replace")

    def explain(self, task_id):
        route = f"{self.route}/tasks/{task_id}/explanation"
        return " ".join(self.cluster.api("GET", route)["explanation"])

    def command(self, action, **body):
        return self.cluster.api("POST", f"{self.route}/{action}", body)
