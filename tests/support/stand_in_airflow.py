"""A stand-in for the REST API of Airflow 2 or 3, with no scheduler, for faults that a test picks.

It has only what the `airflow` commands ask for. tests/peer/takeover.py runs them on the real one.
"""

import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from support.servers import ServedInThread

PASSWORD = "open-sesame"
HANG_UP = "hang up"
_TOKEN = "a-token"
_RUN = r"/dags/([^/]+)/dagRuns/([^/]+)"


class StandInAirflow(ServedInThread):
    """`intercept(method, route)` may return a status, or HANG_UP, to answer with instead."""

    def __init__(self, major):
        self.major, self.page_cap = major, 100
        self.intercept = self.after = lambda method, route: None
        self.dags, self.events, self.assets, self.queued, self.writes = {}, [], [], {}, []
        self.settings = {"variables": [], "connections": [], "pools": []}
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.airflow, self._server.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def add_dag(self, dag_id, tasks, schedule=None, **details):
        """`tasks` has the settings of each, by its id."""
        summary = {
            "schedule_interval": schedule and {"__type": "CronExpression", "value": schedule}
        }
        details |= summary if self.major == 2 else {"timetable_summary": schedule}
        self.dags[dag_id] = {
            "details": {"dag_id": dag_id, "is_paused": False} | details,
            "tasks": [{"task_id": task_id} | settings for task_id, settings in tasks.items()],
            "runs": {},
        }

    def set_next_run(self, dag_id, start, end):
        date = "next_dagrun" if self.major == 2 else "next_dagrun_logical_date"
        dates = {date: start, "next_dagrun_data_interval_start": start}
        self.dags[dag_id]["details"] |= dates | {"next_dagrun_data_interval_end": end}

    def add_run(self, dag_id, run_id, start, end, state="success", tasks=None, xcoms=(), **more):
        """`tasks` says what is not usual about each instance, by `id` or by `(id, map index)`."""
        unusual = {(k, -1) if isinstance(k, str) else k: v for k, v in (tasks or {}).items()}
        named = {task_id for task_id, _ in unusual}
        plain = {
            (t["task_id"], -1): {} for t in self.dags[dag_id]["tasks"] if t["task_id"] not in named
        }
        at = end or more["run_after"]
        ran = {"state": "success", "try_number": 1, "start_date": at, "end_date": at}
        usual = {"state": None} if state == "queued" else ran
        self.dags[dag_id]["runs"][run_id] = {
            "run": {
                "dag_run_id": run_id,
                "run_type": run_id.partition("__")[0]
                if run_id.startswith(("sched", "asset", "dataset"))
                else "manual",
                "state": state,
                "logical_date": start,
                "data_interval_start": start,
                "data_interval_end": end,
                "start_date": at,
                "end_date": at,
            }
            | more,
            "instances": {
                key: {"task_id": key[0], "map_index": key[1], "dag_run_id": run_id} | usual | odd
                for key, odd in (unusual | plain).items()
            },
            "xcoms": dict(xcoms),
        }

    def is_paused(self, dag_id):
        return self.dags[dag_id]["details"]["is_paused"]

    def states(self, dag_id, run_id):
        run = self.dags[dag_id]["runs"][run_id]
        return run["run"]["state"], {key[0]: i["state"] for key, i in run["instances"].items()}

    def answer(self, method, path, headers, body):
        parts = urlsplit(path)
        query = {name: values[0] for name, values in parse_qs(parts.query).items()}
        if (parts.path, self.major) == ("/auth/token", 3):
            return (201, {"access_token": _TOKEN}) if body["password"] == PASSWORD else (401, {})
        if (route := parts.path.removeprefix(f"/api/v{self.major - 1}")) == parts.path:
            return 404, {}
        if instead := self.intercept(method, route):
            return instead, {}
        if route == "/version":
            return 200, {"version": "2.11.2" if self.major == 2 else "3.3.2"}
        basic = "Basic " + b64encode(f"admin:{PASSWORD}".encode()).decode()
        if headers["Authorization"] != (basic if self.major == 2 else f"Bearer {_TOKEN}"):
            return 403, {"title": "Forbidden"}
        with self._lock:
            try:
                found = self._read(route, query) if method == "GET" else self._write(route, body)
            except KeyError:
                return 404, {"detail": "Not found"}
            if method != "GET":
                self.writes.append(f"{method} {route}")
        return self.after(method, route) or 200, found

    def _page(self, key, items, query):
        start, most = int(query["offset"]), min(int(query["limit"]), self.page_cap)
        return {key: list(items)[start : start + most], "total_entries": len(items)}

    def _read(self, route, query):
        asset = "dataset" if self.major == 2 else "asset"
        if route == "/dags":
            return self._page("dags", [dag["details"] for dag in self.dags.values()], query)
        if route[1:] in self.settings:
            return self._page(route[1:], self.settings[route[1:]], query)
        if route == f"/{asset}s":
            return self._page(f"{asset}s", self.assets, query)
        if route == f"/{asset}s/events":
            wanted = {
                name: query[name] for name in ("source_dag_id", f"{asset}_id") if name in query
            }
            found = [e for e in self.events if all(str(e.get(k)) == v for k, v in wanted.items())]
            return self._page(f"{asset}_events", found[::-1], query)
        _, _, dag_id, *rest = map(unquote, route.split("/"))
        dag = self.dags[dag_id]
        match rest:
            case [] | ["details"]:
                return dag["details"]
            case ["tasks"]:
                return {"tasks": dag["tasks"]}
            case [_, "queuedEvent" | "queuedEvents"]:
                return {"queued_events": self.queued[dag_id]}
            case ["dagRuns"]:
                runs = [each["run"] for each in dag["runs"].values()]
                if any(name.endswith("_lte") for name in query):
                    runs = runs[:1]
                if "state" in query:
                    runs = [run for run in runs if run["state"] in ("queued", "running")]
                return self._page(
                    "dag_runs", runs if query.get("order_by") == "id" else runs[::-1], query
                )
            case ["dagRuns", "~", "taskInstances"]:
                every = (i for run in dag["runs"].values() for i in run["instances"].values())
                return self._page(
                    "task_instances", [i for i in every if i.get("is_changed")], query
                )
        return self._read_of_run(dag_id, dag["runs"][rest[1]], rest[2:], query, asset)

    def _read_of_run(self, dag_id, run, rest, query, asset):
        instances = list(run["instances"].values())
        match rest:
            case []:
                return run["run"]
            case ["taskInstances"]:
                if self.major == 2 and int(query["offset"]):  # whose pages have no order
                    instances.reverse()
                return self._page("task_instances", instances, query)
            case ["taskInstances", "~", "xcomEntries"]:
                at = run["run"]["end_date"]
                keys = [{"task_id": t, "key": k, "timestamp": at} for t, k in run["xcoms"]]
                return self._page("xcom_entries", keys, query)
            case ["taskInstances", task_id, "xcomEntries", key]:
                return {"value": run["xcoms"][task_id, key]}
            case ["taskInstances", task_id, "listMapped"]:
                mapped = [i for i in instances if i["task_id"] == task_id and i["map_index"] >= 0]
                return self._page("task_instances", mapped, query)
            case ["taskInstances", task_id]:
                return run["instances"][task_id, -1]
        made = {"dag_id": dag_id, "run_id": run["run"]["dag_run_id"]}
        return {f"{asset}_events": [e for e in self.events if made in e["created_dagruns"]]}

    def _write(self, route, body):
        if found := re.fullmatch(r"/dags/([^/]+)", route):
            self.dags[found[1]]["details"] |= body
        elif found := re.fullmatch(r"/dags/([^/]+)/dagRuns", route):
            assert not body["dag_run_id"].startswith("scheduled__")
            dates = body.get("data_interval_start"), body.get("data_interval_end")
            more = {"logical_date": body["logical_date"], "run_after": body.get("run_after")}
            self.add_run(found[1], body["dag_run_id"], *dates, "queued", note=body["note"], **more)
        elif found := re.fullmatch(_RUN, route):
            run = self.dags[found[1]]["runs"][unquote(found[2])]
            run["run"] |= body
            for instance in run["instances"].values():
                marks_all = (self.major, body["state"]) == (2, "success")
                instance["state"] = "success" if marks_all else instance["state"] or "skipped"
        elif found := re.fullmatch(_RUN + "/taskInstances/([^/]+)(/setNote)?", route):
            instance = self.dags[found[1]]["runs"][unquote(found[2])]["instances"][found[3], -1]
            instance |= {"state": body["new_state"]} if "new_state" in body else body
        elif route == "/backfills":
            self._backfill(self.dags[body["dag_id"]], body["from_date"])
        elif "queuedEvent" in route:
            del self.queued[route.split("/")[2]]
        return {}

    def _backfill(self, dag, date):
        (run,) = (each for each in dag["runs"].values() if each["run"]["logical_date"] == date)
        run["run"] |= {"run_type": "backfill", "state": "queued"}
        for instance in run["instances"].values():
            instance["state"] = None
        self.set_next_run(dag["details"]["dag_id"], None, None)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        status, found = self.server.airflow.answer(self.command, self.path, self.headers, body)
        if status == HANG_UP:
            self.close_connection = True
            return
        data = json.dumps(found).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _handle

    def log_message(self, *_):
        pass
