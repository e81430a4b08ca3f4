"""What user code is shown of DAGs that are not its team's.

It reads those that an operator of its team reads. But a task gets true values where people see
`***`, so the secrets in a DAG's results go only to its own team, and to those that it names.
"""

import json
from collections.abc import Collection
from enum import Enum, auto

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import NO_TEAM, Principal
from orchestrator.core.records import AssetEvent, RunInfo
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.rights import Right
from orchestrator.services.workers.authorization import Asker
from orchestrator.store.bundles import dags
from orchestrator.store.runs.runs import Run


class _Sight(Enum):
    NOTHING = auto()
    NO_SECRETS = auto()
    ALL = auto()


class View:
    """One request's view of the cluster's DAGs, each of which it looks up once."""

    def __init__(self, db: sa.Connection, asker: Asker) -> None:
        self._db, self._asker = db, asker
        self._sights: dict[str | None, _Sight] = {asker.dag_id: _Sight.ALL}

    def _sight(self, dag_id: str) -> _Sight:
        if dag_id not in self._sights:
            self._sights[dag_id] = self._look_up(dag_id)
        return self._sights[dag_id]

    def _look_up(self, dag_id: str) -> _Sight:
        if (team := self._asker.team) is None:
            return _Sight.ALL
        if (dag := dags.lookup(self._db, dag_id)) is None:  # its asset updates outlive it
            return _Sight.NO_SECRETS
        if not self._asker.principal.may_on(Right.READ, dag):
            return _Sight.NOTHING
        is_trusted = dag.team == team or self._asker.principal.is_named_in(dag)
        return _Sight.ALL if is_trusted else _Sight.NO_SECRETS

    def require_readable(self, dag_id: str) -> None:
        """Refuse a question about a hidden DAG. Told "none", a task would go on, wrongly."""
        if self._sight(dag_id) is _Sight.NOTHING:
            team = self._asker.team
            raise Forbidden(f"The access_control of {dag_id!r} hides it from the team {team!r}.")

    def require_secrets_of(self, dag_id: str) -> None:
        if self._sight(dag_id) is not _Sight.ALL:
            raise Forbidden(
                f"That XCom of {dag_id!r} holds a secret. The team {self._asker.team!r} gets it "
                "only if that DAG's access_control names the team."
            )

    def of_spec(self, spec: DagSpec) -> DagSpec:
        if self._sight(spec.dag_id) is _Sight.ALL:
            return spec
        return replace(spec, params={k: p for k, p in spec.params.items() if not p.is_secret})

    def of_run(self, run: Run) -> tuple[RunInfo, list[str]]:
        """Return a run as it is shown, and the secrets that are left in it."""
        if not run.secrets or self._sight(run.info.dag_id) is _Sight.ALL:
            return run.info, run.secrets
        return replace(run.info, conf=_without(run.secrets, run.info.conf)), []

    def of_event(self, event: AssetEvent) -> AssetEvent:
        """An asset's update is announced to all, but a hidden DAG is not named as its source."""
        update, source = event.update, event.source
        if source is None:
            is_own = self._asker.team in (None, event.team)
            extra = _without(update.secrets, update.extra)
            return (
                event if is_own else replace(event, update=replace(update, extra=extra, secrets=()))
            )
        if (sight := self._sight(source.dag_id)) is _Sight.ALL:
            return event
        shown = replace(update, extra=_without(update.secrets, update.extra), secrets=())
        if sight is _Sight.NOTHING:
            nameless = replace(
                source, dag_id="", run_id="", conf="{}", note=None, triggering_user=None
            )
            return replace(event, update=shown, source=nameless, task_id="")
        source = replace(source, conf=_without(update.secrets, source.conf))
        return replace(event, update=shown, source=source)


class ReadersView(View):
    """The view of a task that a person replays: what they may read, and never a secret."""

    def __init__(self, db: sa.Connection, reader: Principal) -> None:
        super().__init__(db, Asker(NO_TEAM))
        self._reader = reader

    def _look_up(self, dag_id: str) -> _Sight:
        dag = dags.lookup(self._db, dag_id)
        is_hidden = dag and not self._reader.may_on(Right.READ, dag)
        return _Sight.NOTHING if is_hidden else _Sight.NO_SECRETS


def _without(secrets: Collection[str], document: str) -> str:
    """Leave out of a JSON object the entries that hold a secret, so that to use one fails."""
    if not secrets:
        return document
    spelled = [json.dumps(secret)[1:-1] for secret in secrets]
    entries = json.loads(document)
    kept = {
        key: value
        for key, value in (entries.items() if isinstance(entries, dict) else ())
        if not any(secret in json.dumps([key, value]) for secret in spelled)
    }
    return json.dumps(kept)
