"""Where Flower is, for the link to it."""

import os
from pathlib import Path

ADDRESS_FILE = "flower-url"  # in the home folder: `up` knows the port only after the server starts


def flower_url() -> str | None:
    if configured := os.environ.get("ORCHESTRATOR_FLOWER_URL"):
        return configured
    home = os.environ.get("ORCHESTRATOR_HOME")
    return (
        Path(home, ADDRESS_FILE).read_text() if home and Path(home, ADDRESS_FILE).exists() else None
    )
