"""Writes and reads logs in the remote store, with a provider's `RemoteLogIO` or the user's own."""

import logging
import os
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from jinja2.sandbox import SandboxedEnvironment

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.timezone import convert_to_utc
from orchestrator.authoring.exceptions import AirflowConfigException, AirflowException
from orchestrator.config import remote_logging
from orchestrator.core import limits
from orchestrator.protocol.inquiries import Download, Finding, LoggedTry, Upload
from orchestrator.protocol.notices import Found, TimeLimit
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.tracebacks import one_line, user_traceback

_TEMPLATE = (
    "dag_id={{ ti.dag_id }}/run_id={{ ti.run_id }}/task_id={{ ti.task_id }}/"
    "{% if ti.map_index >= 0 %}map_index={{ ti.map_index }}/{% endif %}"
    "attempt={{ try_number }}.log"
)
# In `remote_task_handler_kwargs`, these are about local files, which a task has none of here.
_OF_LOCAL_FILES = ("max_bytes", "backup_count", "delay", "delete_local_copy")


def transfer(inquiry: Upload | Download, dag_id: str, bundle: Bundle) -> None:
    """Move the logs, and tell the supervisor which have got there. File n is that of try n."""
    supervisor, folder, paths, fault = current.supervisor(), Path(inquiry.folder), {}, None
    supervisor.tell(TimeLimit(limits.REMOTE_LOG_SECONDS, "the remote store took too long"))
    import_hook.install()
    bundle.activate()
    logging.getLogger().addHandler(errors := _LatestError())
    try:
        store = _store(folder / "logs")
        if isinstance(inquiry, Download):
            text = _read(store, inquiry.path, _as_ti(dag_id, inquiry.logged))
            if not text or errors.text:  # a provider may give its error as the log's text
                raise AirflowException(errors.text or f"It has no {inquiry.path}.")
            (folder / "0").write_text(text, encoding="utf-8", newline="")
        else:
            for position, logged in enumerate(inquiry.tries):
                file, ti = folder / str(position), _as_ti(dag_id, logged)
                if not _upload(store, file, path := _path_of(ti), ti):
                    raise AirflowException(errors.text or f"{path} was not stored.")
                paths[position] = path
                supervisor.tell(Found(Finding(paths=paths, fault="Its process ended early.")))
    except Exception as error:
        log_failure(user_traceback(error))
        fault = one_line(error)
    supervisor.tell(Found(Finding(paths=paths, fault=fault)))


class _LatestError(logging.Handler):
    """Keeps the error that a provider logs in place of raising it."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.text = ""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        self.text = one_line(error) if error else record.getMessage()


def _upload(store: Any, file: Path, path: str, ti: Any) -> bool:
    """Whether the log is there now. Providers raise nothing, but then leave the local file."""
    local = file.parent / "logs" / path
    local.parent.mkdir(parents=True, exist_ok=True)
    file.rename(local)
    store.upload(path, ti)  # as in Airflow, from the folder of logs
    if not local.exists():
        return True
    return local.read_text(encoding="utf-8").strip() in _read(store, path, ti)


def _read(store: Any, path: str, ti: Any) -> str:
    _, parts = store.read(path, ti)
    return "".join(parts or ())


def _store(local_folder: Path) -> Any:
    os.environ["AIRFLOW__LOGGING__BASE_LOG_FOLDER"] = str(local_folder)
    os.environ.setdefault("AIRFLOW__LOGGING__ENCRYPT_S3_LOGS", "False")
    os.environ.setdefault("AIRFLOW__LOGGING__REMOTE_LOG_CONN_ID", "")
    module = os.environ.get(remote_logging.OWN_CONFIG, "").rpartition(".")[0]
    if module and (own := getattr(import_module(module), "REMOTE_TASK_LOG", None)):
        return own
    remote = os.environ.get(remote_logging.FOLDER, "")
    scheme = next(filter(remote.startswith, remote_logging.PROVIDERS), None)
    if scheme is None:
        raise AirflowConfigException(f"{module} has no REMOTE_TASK_LOG.")
    given = conf.getjson("logging", "remote_task_handler_kwargs", fallback=None) or {}
    options = {"remote_base": remote} | _options_of(scheme, remote)
    options |= {key: value for key, value in given.items() if key not in _OF_LOCAL_FILES}
    module, _, name = f"airflow.providers.{remote_logging.PROVIDERS[scheme]}".rpartition(".")
    kind = getattr(import_module(module), name)
    return kind(base_log_folder=local_folder, delete_local_copy=True, **options)


def _options_of(scheme: str, remote: str) -> dict[str, Any]:
    match scheme:
        case "gs://":
            return {"gcp_key_path": conf.get("logging", "google_key_path", fallback=None) or None}
        case "wasb":
            section, key = "azure_remote_logging", "remote_wasb_log_container"
            container = conf.get(section, key, fallback="airflow-logs")
            return {"remote_base": remote.removeprefix("wasb://"), "wasb_container": container}
        case "hdfs://":
            return {"remote_base": urlsplit(remote).path}
    return {}


def _as_ti(dag_id: str, logged: LoggedTry) -> Any:
    """What a log's template, and its store, may ask of a task instance."""
    date = convert_to_utc(logged.logical_date)
    ids = {"dag_id": dag_id, "run_id": logged.run_id, "task_id": logged.task_id}
    numbers = {"map_index": logged.map_index, "try_number": logged.number}
    return SimpleNamespace(**ids, **numbers, logical_date=date, execution_date=date)


def _path_of(ti: Any) -> str:
    template = os.environ.get("AIRFLOW__LOGGING__LOG_FILENAME_TEMPLATE") or _TEMPLATE
    date = ti.logical_date.isoformat()
    if "{{" in template:
        names = {**vars(ti), "ti": ti, "ts": date, "ds": date[:10]}
        path = SandboxedEnvironment().from_string(template.replace("%%", "%")).render(names)
    else:
        path = template.format(**vars(ti) | {"execution_date": date, "logical_date": date})
    if path.startswith("/") or ".." in path.split("/"):
        raise AirflowConfigException(f"The log's path {path!r} leaves the folder of logs.")
    return path
