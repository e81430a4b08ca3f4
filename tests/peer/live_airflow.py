"""A whole real Airflow on this machine: its REST API and scheduler, on a Postgres of its own.

    python tests/peer/live_airflow.py AIRFLOW_ENVIRONMENT DAG_FOLDER

prints its address, and runs until it is interrupted. The environment needs psycopg2-binary, and
for Airflow 3 asyncpg.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from base64 import urlsafe_b64encode
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg2
import requests

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.command import wait_for
from support.ports import free_port

from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.servers.postgres import StandalonePostgres

USER = "admin"
_VERSION = "from importlib.metadata import version; print(version('apache-airflow'))"


class LiveAirflow:
    """`settings` are further environment variables, such as `AIRFLOW__API__MAXIMUM_PAGE_LIMIT`."""

    def __init__(self, environment, dags, **settings):
        self._programs = Path(environment).resolve() / "bin"
        asked = subprocess.check_output([self._programs / "python", "-c", _VERSION], text=True)
        self.version = asked.strip()
        self.major = int(self.version[0])
        self.dags = Path(dags).resolve()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = f"{self.url}/api/v{self.major - 1}"
        self.password = secrets.token_hex(8)
        self.session = requests.Session()
        self.services = {}
        self._settings = settings

    def __enter__(self):
        with ExitStack() as self._stack:
            self.home = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.home.chmod(0o755)
            self.postgres = self._stack.enter_context(StandalonePostgres(self.home / "postgres"))
            self._stack.callback(lambda: [self.stop(name) for name in list(self.services)])
            self._environment = os.environ | self._own_settings() | self._settings
            self.command("db", "migrate")
            self._add_user()
            for name in ("scheduler", *(("dag-processor",) if self.major == 3 else ())):
                self.start(name)
            self.start_api()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _own_settings(self):
        database = self.postgres.url.replace("postgresql:", "postgresql+psycopg2:")
        both = {
            "PATH": f"{self._programs}:{os.environ['PATH']}",
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__FERNET_KEY": urlsafe_b64encode(os.urandom(32)).decode(),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "3",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": str(free_port()),
        }
        if self.major == 2:
            return both | {
                "AIRFLOW__API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth",
                "AIRFLOW__CORE__FERNET_KEY": "",  # with one, it fails on today's cryptography
                "AIRFLOW__DATABASE__LOAD_DEFAULT_CONNECTIONS": "False",
                "AIRFLOW__SCHEDULER__DAG_DIR_LIST_INTERVAL": "10",
                "AIRFLOW__SCHEDULER__PARSING_PROCESSES": "1",
                "AIRFLOW__WEBSERVER__WEB_SERVER_HOST": "127.0.0.1",
                "AIRFLOW__WEBSERVER__WEB_SERVER_PORT": str(self.port),
                "AIRFLOW__WEBSERVER__WORKERS": "1",
                "AIRFLOW__WEBSERVER__WORKER_REFRESH_INTERVAL": "0",
            }
        return both | {
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.home / "passwords"),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10",
        }

    def _add_user(self):
        if self.major == 3:
            (self.home / "passwords").write_text(json.dumps({USER: self.password}))
            return
        names = ("--firstname", USER, "--lastname", USER, "--email", "admin@example.com")
        login = ("--username", USER, "--password", self.password)
        self.command("users", "create", "--role", "Admin", *login, *names)

    def command(self, *arguments):
        """Runs `airflow` with these arguments, and returns what it prints."""
        done = subprocess.run(
            [self._programs / "airflow", *map(str, arguments)],
            env=self._environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    def start(self, name):
        """Starts one of Airflow's services, such as `triggerer`."""
        quiet = ("--skip-serve-logs",) if name in ("scheduler", "triggerer") else ()
        self.services[name] = ChildProcess(
            name,
            [self._programs / "airflow", name, *quiet],
            logs=self.home,
            environment=self._environment,
            stopping=StopPolicy(seconds=10),
        )

    def stop(self, name):
        self.services.pop(name).stop()

    @property
    def api_service(self):
        return "webserver" if self.major == 2 else "api-server"

    def start_api(self):
        self.start(self.api_service)
        wait_for(self._log_in, f"Airflow's API; see {self.home}", 300)

    def _log_in(self):
        with suppress(requests.ConnectionError):
            if self.major == 2:
                self.session.auth = (USER, self.password)
            else:
                login = {"username": USER, "password": self.password}
                token = requests.post(f"{self.url}/auth/token", json=login, timeout=120).json()
                self.session.headers["Authorization"] = f"Bearer {token['access_token']}"
            return self.request("GET", "/dags").ok
        return False

    def request(self, method, route, body=None, **query):
        return self.session.request(method, self.api + route, json=body, params=query, timeout=120)

    def call(self, method, route, body=None, **query):
        response = self.request(method, route, body, **query)
        assert response.ok, response.text
        return response.json() if response.content else None

    def wait_for_dags(self, *dag_ids):
        for dag_id in dag_ids:
            wait_for(lambda d=dag_id: self.request("GET", f"/dags/{d}/tasks").ok, dag_id, 300)

    def sql(self, statement, *values):
        with closing(psycopg2.connect(self.postgres.url)) as db, db, db.cursor() as cursor:
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with LiveAirflow(*sys.argv[1:]) as airflow, suppress(KeyboardInterrupt):
        print(f"Airflow {airflow.version} is at {airflow.url}, for {USER}:{airflow.password}.")
        print(f"Its home is {airflow.home}, and its database {airflow.postgres.url}", flush=True)
        signal.pause()
