"""Which of the addresses that user code gives for a task are kept, and shown as links."""

import re
from collections.abc import Mapping

MOST_LINKS = 50
LONGEST_URL = 8_000
_LONGEST_NAME = 200
_WEB_ADDRESS = re.compile(r"https?://[^\s/]", re.IGNORECASE)


def is_safe(url: str) -> bool:
    """Whether following it only opens a web page: a `javascript:` URL would run in our pages."""
    return bool(_WEB_ADDRESS.match(url)) and len(url) <= LONGEST_URL and url.isprintable()


def safe_links(links: Mapping[str, str]) -> dict[str, str]:
    kept = [(name[:_LONGEST_NAME], url) for name, url in sorted(links.items()) if is_safe(url)]
    return dict(kept[:MOST_LINKS])
