"""What the API's parameters and the fields of its bodies mean, where a route does not say itself.

Most mean the same on every route. A key with a dot is for one route or one type alone.
"""

_DATE = "A date or a time in ISO 8601, which is in UTC unless it has an offset."

_PARAMETERS = {
    "actor": "Only what this token or person did.",
    "after": "Where to read on: the header X-Cursor of the page before.",
    "airflow": "The version of Airflow that its files follow. By default it is worked out.",
    "all_teams": "The grant for all teams, in place of `team`.",
    "attempt": "The number of the try. By default the latest.",
    "backfill_id": "The backfill's id.",
    "bundle": "Only those of the bundle with this name.",
    "conn_id": "The connection's id.",
    "count": "How many to list.",
    "dag_id": "The DAG's id.",
    "detail": "`run` leaves out the tasks, and `tasks` only their return values.",
    "earliest": f"Only runs of this logical date or later. {_DATE}",
    "format": "The format of the drawing.",
    "group_id": "The `id` of a group of failures.",
    "key": "The Variable's key.",
    "latest": f"Only runs of this logical date or earlier. {_DATE}",
    "keep_going": "Take the files that load. The DAGs of the others stay as they were.",
    "limit": "The most that a page holds.",
    "map_index": "Which instance of a mapped task. -1 for a task that is not mapped.",
    "may": "Only those over which the caller has this right.",
    "name": "The name of what the path is about.",
    "offset": "How many to pass over.",
    "one_owner": "Only those that a change with the same `team` would reach.",
    "paused": "Only those that are paused, or only those that are not.",
    "preview_id": "The `id` with which a preview was answered.",
    "queue": "Only those that serve this queue.",
    "removed": "Also those that their bundle no longer holds.",
    "root": "The folder in the zip file from which imports start.",
    "run_id": "The run's id.",
    "run_type": "Only runs of this type. It can be repeated.",
    "search": "Only those whose id or key contains this.",
    "since": "A length of time, such as `24h`, or a date.",
    "state": "Only runs in this state. It can be repeated.",
    "submission_id": "The `id` with which a submission was answered.",
    "tag": "Only those with this tag.",
    "target": "Only what was done to this.",
    "task_id": "The task's id, with those of its groups.",
    "team": "Only this team's.",
    "upgrade": "Resolve the requirements afresh, though they have not changed.",
    "uri": "The asset's URI, or its name.",
    "whole": "Read a log that is past the cap from the remote store.",
    "whole_bundle": "Also the versions that changed only other DAGs.",
    "drain.name": "The worker's name or id.",
    "list_approvals.dag_id": "Only those of this DAG.",
    "list_backfills.dag_id": "Only those of this DAG.",
    **{
        f"{route}.{name}": meaning
        for route in ("submit", "preview")
        for name, meaning in (
            ("paused", "New DAGs start paused, even if they ask not to."),
            ("target", "The file or folder to load, relative to `root`."),
            ("team", "The team that is to own it. By default the caller's own."),
        )
    },
    "take_back_grant.team": "The team that the grant is for.",
    "transfer_bundle.team": "The team that owns it now.",
}

_FIELDS = {
    "conf": "A JSON object, whose values take the place of the DAG's params.",
    "conn_id": "The connection's id.",
    "conn_type": "The type of connection, which picks its hook, such as `postgres`.",
    "data_interval_end": f"Give both ends, or neither. {_DATE}",
    "data_interval_start": "By default the DAG's schedule works out the interval.",
    "downstream": "Also every task below those.",
    "dry_run": "Change nothing, and answer with what would change.",
    "no_date": "Make a run without a logical date.",
    "only_failed": "Of those, only the ones that failed.",
    "only_running": "Of those, only the ones that are running.",
    "preview": "What a dry run gives. Sent back, just what that listed is done, or nothing.",
    "runs_only": "An operator who cannot submit or delete, nor touch secrets and pools.",
    "upstream": "Also every task above those.",
    **{f"{body}.first": f"The first logical date. {_DATE}" for body in ("Backfill", "RangeClear")},
    **{f"{body}.last": "The last logical date, included." for body in ("Backfill", "RangeClear")},
    **{
        f"{body}.{field}": meaning
        for body in ("ClearRequest", "MarkRequest")
        for field, meaning in (
            ("task", "The ids of tasks or groups. Null for the whole run."),
            ("map_index", "One instance of a mapped task. Null for all."),
        )
    },
    **{f"{body}.latest": "Move to the newest code." for body in ("ClearRequest", "RerunRequest")},
    "Backfill.backwards": "Start with the latest date.",
    "BackfillSwitch.paused": "True to pause it, and false to let it go on.",
    "ConnectionEdit.extra": "The text of a JSON object.",
    "MarkRequest.state": "The state to give them.",
    "NewBundle.bundle": "The name of the bundle that is to have the DAG.",
    "NewBundle.team": "The team of that bundle.",
    "NewGrant.all_teams": "In every team, in place of `team`.",
    "NewGrant.team": "The team in which it is to have the role.",
    "NewTeam.team": "The team that is to own it.",
    "Note.note": "Null or an empty text removes it.",
    "PauseSwitch.airflow": "The version of Airflow that it follows, if that was only a guess.",
    "PauseSwitch.paused": "True to pause it, and false to unpause it.",
    "PoolSetting.slots": "-1 for no limit. A new pool needs it.",
    "Rollback.version": "The number of the bundle's version. By default the one before.",
    "TokenWish.name": "What the audit trail will call its holder.",
    "TokenWish.seconds": "How long it lasts. Null for ever.",
    "TokenWish.team": "By default its name, and for a worker's none.",
    "Trigger.logical_date": f"By default now. {_DATE}",
    "Trigger.run_id": "By default one is made of its date.",
    "VariableSetting.value": "A new Variable needs it.",
    "WholeConnection.extra": "The text of a JSON object.",
}


def of_parameter(route: str, name: str) -> str | None:
    return _PARAMETERS.get(f"{route}.{name}") or _PARAMETERS.get(name)


def of_field(schema: str, name: str) -> str | None:
    return _FIELDS.get(f"{schema}.{name}") or _FIELDS.get(name)
