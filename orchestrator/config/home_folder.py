"""The folder for caches, saved logins and the data of `up`, where clients find that cluster."""

import json
from pathlib import Path
from urllib.parse import quote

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


def login_file(url: str) -> Path:
    """Return where `orchestrator login` keeps its secret for the cluster at this URL."""
    return path() / "logins" / quote(url, safe="", errors="backslashreplace")


def saved_login(url: str) -> str:
    """Return the secret that `orchestrator login` got from this cluster, or an empty text."""
    try:
        secret = login_file(url).read_text(encoding="ascii").strip()
    except (OSError, ValueError):
        return ""
    return secret if secret.isprintable() else ""
