"""Airflow's OpenAPI files and published clients, installed outside the project and kept."""

import fcntl
import json
import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import yaml
from support.command import CHECKOUT, clean_environment
from uv import find_uv_bin

_OPENAPI = {
    1: ("apache-airflow==2.11.2", "api_connexion/openapi/v1.yaml"),
    2: (
        "apache-airflow-core==3.3.2",
        "api_fastapi/core_api/openapi/v2-rest-api-generated.yaml",
    ),
}
CLIENTS = {
    1: "apache-airflow-client==2.10.0",
    2: "apache-airflow-client==3.3.2",
    "ctl": "apache-airflow-ctl==0.1.5",
}


@cache
def _installed(requirement, *options):
    """The folder that holds a package."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (kept := cache_home / "orchestrator-tests").mkdir(parents=True, exist_ok=True)
    folder = kept / f"{requirement.replace('==', '-')}-{sys.implementation.cache_tag}"
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            as_pip_would = (sys.executable, "-I", CHECKOUT / "orchestrator/config/pip_settings.py")
            install = (find_uv_bin(), "pip", "install", "--python", sys.executable)
            command = (*as_pip_would, *install, "--target", folder, *options, requirement)
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            (folder / "built").touch()
    return folder


@cache
def openapi(version):
    """The OpenAPI document of version 1 or 2 of the API."""
    requirement, path = _OPENAPI[version]
    # Only a file of it is read, so it does not matter which Pythons it runs on.
    folder = _installed(requirement, "--no-deps", "--python-version", "3.12")
    return yaml.load((folder / "airflow" / path).read_text(), yaml.CSafeLoader)


def run_python(client, code, *arguments, **variables):
    """Runs code in a Python that has one of the `CLIENTS`, and none of our packages."""
    environment = clean_environment(PYTHONPATH=_installed(CLIENTS[client]), **variables)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-S", "-P", "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


_LOGINS = {
    1: """
    import airflow_client.client as client
    settings = client.Configuration(host=URL + "/api/v1", username="anyone", password=PASSWORD)
    """,
    2: """
    import airflow_client.client as client, urllib3
    login = {"username": "anyone", "password": PASSWORD}
    token = urllib3.request("POST", URL + "/auth/token", json=login).json()["access_token"]
    settings = client.Configuration(host=URL, access_token=token)
    """,
}


def run_client(version, cluster, code):
    """Runs code that has `client`, the published package, and `api`, its logged-in ApiClient."""
    start = "import sys\nURL, PASSWORD = sys.argv[1:]\n" + textwrap.dedent(_LOGINS[version])
    program = f"{start}\napi = client.ApiClient(settings)\n{textwrap.dedent(code)}"
    return run_python(version, program, f"{cluster.url}/airflow", cluster.token)


_AIRFLOWCTL = """
    import contextlib, io, json, sys
    from airflowctl.__main__ import main

    results = []
    for arguments in json.loads(sys.argv[1]):
        sys.argv[1:], code = arguments, 0
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
            try:
                main()
            except SystemExit as stop:
                code = stop.code or 0
        results.append((code, out.getvalue()))
    print(json.dumps(results))
"""


def run_airflowctl(cluster, home, *commands):
    """Runs commands, each a list of arguments, in one process. Returns their codes and outputs."""
    login = ["auth", "login", "--api-url", f"{cluster.url}/airflow", "--skip-keyring"]
    variables = {"AIRFLOW_HOME": home, "AIRFLOW_CLI_TOKEN": cluster.token, "COLUMNS": 10_000}
    output = run_python("ctl", _AIRFLOWCTL, json.dumps([login, *commands]), **variables)
    return json.loads(output.splitlines()[-1])[1:]
