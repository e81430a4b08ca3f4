"""What the environment says."""

import json
import os
from pathlib import Path

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.worker_health import DEFAULT_LEASE_SECONDS

_EXAMPLES = {
    "ORCHESTRATOR_DATABASE_URL": "such as postgresql://USER:PASSWORD@HOST/NAME",
    "ORCHESTRATOR_BROKER_URL": "such as redis://:PASSWORD@HOST:6379/0",
    "ORCHESTRATOR_SECRET_KEY": "to the cluster's key, which `orchestrator keygen` makes",
}


def home_path() -> Path:
    return Path(os.environ.get("ORCHESTRATOR_HOME") or "~/.orchestrator").expanduser().absolute()


def home() -> Path:
    path = home_path()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot make {path}: {error.strerror}. Set ORCHESTRATOR_HOME.") from None
    return path


def _required(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    raise BadInput(f"Set {name}, {_EXAMPLES[name]}.")


def private_cluster() -> dict[str, str]:
    """The address of the cluster that `up` runs in this home, or nothing."""
    try:
        address: dict[str, str] = json.loads((home_path() / "cluster.json").read_text())
    except (OSError, ValueError):
        return {}
    return address


def database_url() -> str:
    return _required("ORCHESTRATOR_DATABASE_URL")


def broker_url() -> str:
    return _required("ORCHESTRATOR_BROKER_URL")


def secret_key() -> str:
    return _required("ORCHESTRATOR_SECRET_KEY")


def public_url() -> str:
    names = ("ORCHESTRATOR_PUBLIC_URL", "ORCHESTRATOR_URL")
    return next(filter(None, map(os.environ.get, names)), "http://127.0.0.1:8080")


def lease_seconds() -> float:
    text = os.environ.get("ORCHESTRATOR_LEASE_SECONDS") or str(DEFAULT_LEASE_SECONDS)
    try:
        if 3 <= float(text) <= 3600:
            return float(text)
    except ValueError:
        pass
    raise BadInput(f"ORCHESTRATOR_LEASE_SECONDS must be a number from 3 to 3600, not {text!r}.")
