"""Style sheets and scripts. They need a login too: the login page carries its own style."""

import base64
import hashlib
from importlib.resources import files

from fastapi import Response

from orchestrator.core.errors import NotFound

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}
_FILES = {file.name: file.read_bytes() for file in (files("orchestrator.web") / "static").iterdir()}

# Part of each address, so that a browser may keep a file for ever.
EDITION = hashlib.sha256(repr(sorted(_FILES.items())).encode()).hexdigest()[:12]
SCRIPTS = sorted(name for name in _FILES if name.endswith(".js"))
_SHARED_SHEETS = ("theme.css", "base.css", "frame.css", "states.css")  # which the others refine
_SHEETS = [
    *_SHARED_SHEETS,
    *sorted(name for name in _FILES if name.endswith(".css") and name not in _SHARED_SHEETS),
]
_FILES["all.css"] = b"".join(_FILES[name] for name in _SHEETS)  # so a first visit asks once
BARE_STYLE = (_FILES["theme.css"] + _FILES["base.css"]).decode()
BARE_STYLE_HASH = base64.b64encode(hashlib.sha256(BARE_STYLE.encode()).digest()).decode()


def serve(name: str) -> Response:
    if name not in _FILES:
        raise NotFound(f"There is no file {name!r}.")
    headers = {"Cache-Control": "private, max-age=31536000", "X-Content-Type-Options": "nosniff"}
    return Response(_FILES[name], 200, headers, _MEDIA_TYPES[name.rpartition(".")[2]])
