"""A real OpenID provider on loopback: oidc-provider-mock, in an environment of its own."""

import fcntl
import os
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import requests
from support.command import CHECKOUT, clean_environment
from support.ports import free_port
from uv import find_uv_bin

from orchestrator.standalone.child_process import ChildProcess, StopPolicy

_VERSION = "0.4.8"
_PACKAGES = (f"oidc-provider-mock=={_VERSION}", "authlib<1.10")  # with 1.10 every login is a 500


def _output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def _python():
    """The provider needs Python 3.12, though the tests may run on an older one."""
    if sys.version_info >= (3, 12):
        return sys._base_executable
    setup = CHECKOUT / "scripts" / "setup.sh"
    return _output("bash", "-c", '. "$0"; need_python 3.13', setup)


@cache
def _program():
    """Build the environment, which is kept between test runs."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (folder := cache_home / "orchestrator-tests").mkdir(parents=True, exist_ok=True)
    venv, uv = folder / f"oidc-provider-mock-{_VERSION}", find_uv_bin()
    with (folder / "oidc-provider-mock.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ((venv / "built").exists() and (venv / "bin" / "python").exists()):
            as_pip_would = (sys.executable, "-I", CHECKOUT / "orchestrator/config/pip_settings.py")
            _output(uv, "venv", "--clear", "--python", _python(), venv)
            install = ("pip", "install", "--compile-bytecode", "--python", venv)
            _output(*as_pip_would, uv, *install, *_PACKAGES)
            (venv / "built").touch()
    return venv / "bin" / "oidc-provider-mock"


class OpenIdProvider:
    """It signs on anyone who names a subject. Each start has a new signing key, and no people."""

    def __init__(self, logs):
        self._logs, self._port = logs, free_port()
        # Not the server's host name, so that the browser treats it as another site.
        self.url = f"http://localhost:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._process = process = ChildProcess(
            "provider",
            [_program(), "--port", str(self._port), "--require-nonce", "true"],
            logs=self._logs,
            environment=clean_environment(),
            stopping=StopPolicy(ask=signal.SIGKILL),
        )
        process.wait_until(lambda: process.listens_on(self._port), 60)

    def stop(self):
        self._process.stop()

    def settings(self, roles):
        """What a server needs in order to use it."""
        return {
            "ORCHESTRATOR_OIDC_ISSUER": self.url,
            "ORCHESTRATOR_OIDC_CLIENT_ID": "orchestrator",
            "ORCHESTRATOR_OIDC_CLIENT_SECRET": "secret-of-the-client",
            "ORCHESTRATOR_OIDC_ROLES": roles,
        }

    def add(self, subject, groups, **claims):
        claims = {"email": f"{subject}@example.com", "groups": groups} | claims
        requests.put(f"{self.url}/users/{subject}", json=claims, timeout=30).raise_for_status()

    def callback_for(self, authorization_url, subject):
        """Sign on, and return the address to which the provider sends the browser back."""
        answer = requests.post(authorization_url, {"sub": subject}, allow_redirects=False)
        assert answer.status_code == 302, answer.text
        return answer.headers["Location"]

    def sign_on(self, page, subject):
        """Fill in the provider's form in a browser."""
        page.get_by_label("Subject", exact=True).fill(subject)
        page.get_by_role("button", name="Authorize", exact=True).click()
