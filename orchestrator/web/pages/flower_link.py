"""Where Flower is, for the link to it."""

from pathlib import Path

from orchestrator.config import settings

ADDRESS_FILE = "flower-url"  # in the home folder: `up` knows the port only after the server starts


def flower_url() -> str | None:
    if configured := settings.FLOWER_URL.get():
        return configured
    file = Path(settings.HOME.get(), ADDRESS_FILE)
    return file.read_text() if settings.HOME.is_set() and file.exists() else None
