"""The folder for caches and for the data of `up`, where client commands find that cluster."""

import json
from pathlib import Path

from orchestrator.config import settings
from orchestrator.core.errors import BadInput

CLUSTER_FILE = "cluster.json"  # `up` writes it once its cluster can take work


def path() -> Path:
    return Path(settings.HOME.get()).expanduser().absolute()


def ensure() -> Path:
    """Return the folder, after making it if need be."""
    folder = path()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot make {folder}: {error.strerror}. Set {settings.HOME}.") from None
    return folder


def standalone_cluster() -> dict[str, str]:
    """Return `url`, `token` and `database_url` of the cluster that `up` runs here, if it does."""
    try:
        address: dict[str, str] = json.loads((path() / CLUSTER_FILE).read_text())
    except (OSError, ValueError):
        return {}
    return address
