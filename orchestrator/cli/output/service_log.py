"""Sets up the log of a service: lines for people, or JSON if `settings.LOG_FORMAT` says so."""

import json
import logging
from datetime import UTC, datetime

from orchestrator.config import settings
from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.json_views import iso

# They would write a line for every task or request.
_NOISY_LOGGERS = ("celery.app.trace", "celery.worker.strategy", "uvicorn.access", "tornado.access")


class _Json(logging.Formatter):
    """Formats a record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": iso(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure() -> None:
    style = settings.LOG_FORMAT.get().lower()
    if style not in ("text", "json"):
        raise BadInput(f"{settings.LOG_FORMAT} is text or json, not {style!r}.")
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_Json() if style == "json" else text)
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
