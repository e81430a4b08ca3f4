"""A task's links: which of those that user code gives are kept, and where Airflow has its log."""

import re
from collections.abc import Mapping
from urllib.parse import quote, urlencode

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


def airflow_log_page(
    api_url: str, dag_id: str, run_id: str, task_id: str, map_index: int, attempt: int
) -> str:
    """The page of a try's log in the Airflow that has this API."""
    url, _, api = api_url.rpartition("/api/")
    dag, run, task = (quote(each, safe="") for each in (dag_id, run_id, task_id))
    if api == "v1":
        index = {"map_index": map_index} if map_index >= 0 else {}
        query = {"dag_run_id": run_id, "task_id": task_id, **index, "tab": "logs"}
        return f"{url}/dags/{dag}/grid?{urlencode(query)}"
    mapped = f"/mapped/{map_index}" if map_index >= 0 else ""
    return f"{url}/dags/{dag}/runs/{run}/tasks/{task}{mapped}?try_number={attempt}"
