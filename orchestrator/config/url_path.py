"""The path under which a proxy serves the server or Flower."""

import re

from orchestrator.config import settings
from orchestrator.core.errors import BadInput

# What needs no quoting in a URL, a page or a cookie, and cannot lead to another host or folder.
_PLAIN = re.compile(r"([\w~-][\w.~-]*(/[\w~-][\w.~-]*)*)?", re.ASCII)


def path_of(url: str) -> str:
    """Return what follows the host."""
    return re.sub(r"^\w+://[^/]*|^[^/].*", "", url.strip())


def as_root(path: str) -> str | None:
    """Return the path as `/a/b` or an empty text, or None if we cannot serve under it."""
    path = path.strip("/ ")
    return (path and f"/{path}") if _PLAIN.fullmatch(path) else None


def public_root() -> str:
    """Return the path of the server's public URL, or raise BadInput."""
    path = path_of(settings.PUBLIC_URL.get())
    if (root := as_root(path)) is None:
        raise BadInput(
            f"The server cannot serve under {path!r}. Give {settings.PUBLIC_URL} a path of "
            "letters, digits and - _ . ~, such as https://HOST/orchestrator."
        )
    return root
