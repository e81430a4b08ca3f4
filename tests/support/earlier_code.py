"""A cluster that runs the code of an earlier commit, in this checkout's Python environment."""

import compileall
import io
import subprocess
import tarfile

from support.cluster import Cluster
from support.command import CHECKOUT

FIRST_RELEASE = "d68a849"


class EarlierCluster(Cluster):
    def __init__(self, folder, commit, **options):
        super().__init__(folder, **options)
        self._code = _unpack(commit, folder / "code")

    def settings(self, name):
        return super().settings(name) | {"PYTHONPATH": self._code}

    def client(self, token):
        return super().client(token).given(PYTHONPATH=self._code)

    def _prepare_database(self):
        self.admin("db", "migrate")
        return self.admin("tokens", "create", "admin", "--role", "admin").out.strip()

    def _has_gateway(self):
        return self._code is None or (self._code / "orchestrator" / "web" / "gateway").exists()

    def _make_worker_token(self):
        if self._has_gateway():
            super()._make_worker_token()

    def _worker_settings(self):
        return super()._worker_settings() if self._has_gateway() else {}

    def upgrade(self):
        """To this checkout. The workers are left for the caller to start."""
        self._stop_services()
        self._code = None
        self.admin, self.cli = self.admin.given(PYTHONPATH=None), self.client(self.token)
        assert "upgraded" in self.admin("db", "migrate").text
        self.start_server()
        self.start_coordinator()
        self._make_worker_token()


def _unpack(commit, folder):
    command = ["git", "archive", commit, "orchestrator", "workers"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    assert not done.returncode, f"This needs the history: git fetch --unshallow. {done.stderr}"
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    compileall.compile_dir(folder, quiet=1)  # as an installed package is
    return folder
