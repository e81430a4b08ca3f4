"""Handing a worker what it takes to load a preview, and answering that code with placeholders."""

import json
from collections import defaultdict

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.connections import placeholders
from orchestrator.core.errors import Forbidden
from orchestrator.core.records import UNMAPPED, RunInfo, XComValue
from orchestrator.core.states import TriggeredBy
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.holds import JobHold
from orchestrator.protocol.cluster.previews import (
    CodeInUse,
    DownloadForPreview,
    LoadPreview,
    PlanPreview,
    PreviewPlan,
)
from orchestrator.protocol.cluster.task_data import ReadAnswer, ReadQuestion
from orchestrator.services.access import dag_access
from orchestrator.services.workers import authorization
from orchestrator.services.workers.authorization import Asker
from orchestrator.services.workers.bundles import earlier_files
from orchestrator.services.workers.handlers import Handlers, OpenStore
from orchestrator.services.workers.other_teams import View
from orchestrator.store.bundles import archives, bundles, dags, previews
from orchestrator.store.bundles.previews import StoredPreview
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import runs
from orchestrator.store.secrets import connections, variables

handlers = Handlers()

# Their answers hold no secret, so a preview gets those that any file does.
HARMLESS = (questions.ListVariableKeys, questions.FindTasks, questions.DescribeDag)


@handlers.of(PlanPreview)
def plan_preview(store: OpenStore, request: PlanPreview) -> PreviewPlan | None:
    if (preview := _held(store, request.hold)) is None:
        return None
    db, proposal = store.db, preview.proposal
    known, in_use = _in_use(db, preview)
    latest = (runs.find(db, questions.FindRuns(dag_ids=(dag.dag_id,), limit=1)) for dag in known)
    return PreviewPlan(
        proposal.code,
        proposal.keep_going,
        in_use[0].code.lock if in_use and not proposal.upgrade else None,
        earlier_files(known, is_new_code=True),
        in_use,
        {run.info.dag_id: _without_secrets(db, run) for found in latest for run in found},
        {dag.dag_id: dag.last_interval for dag in known if dag.last_interval},
    )


@handlers.of(DownloadForPreview)
def download_for_preview(store: OpenStore, request: DownloadForPreview) -> bytes:
    db, preview = store.db, _held(store, request.hold)
    if preview and request.digest == preview.proposal.code.digest:
        return previews.archive(db, preview.id)
    # Any version, since a submission may have come between the plan and this.
    bundle = preview and bundles.lookup(db, preview.team, preview.proposal.bundle)
    if bundle and bundles.has_archive(db, bundle.id, request.digest):
        return archives.get(db, request.digest)
    raise authorization.not_covered("that bundle")


def _held(store: OpenStore, hold: JobHold) -> StoredPreview | None:
    if not isinstance(job := authorization.require_job(store, hold).decode(), LoadPreview):
        raise authorization.not_covered("a preview")
    return previews.lookup(store.db, job.preview_id)


def _in_use(db: sa.Connection, preview: StoredPreview) -> tuple[list[Dag], tuple[CodeInUse, ...]]:
    """The DAGs of the preview's bundle, and those of its versions that they run."""
    bundle = bundles.lookup(db, preview.team, preview.proposal.bundle)
    known = dags.list_all(db, bundle.id) if bundle else []
    if bundle is None or bundle.version_id is None:
        return known, ()
    by_version: dict[int, list[Dag]] = defaultdict(list, {bundle.version_id: []})
    for dag in (dag for dag in known if dag.present):
        by_version[dag.kept_in or bundle.version_id].append(dag)
    return known, tuple(
        CodeInUse(
            bundles.version(db, version_id).code,
            {dag.dag_id: (dag.summary.file, dag.summary.dialect) for dag in of_version},
        )
        for version_id, of_version in by_version.items()
    )


def read(store: OpenStore, asker: Asker, question: ReadQuestion) -> ReadAnswer:
    """Answer a preview's code. No secret leaves the server for it, and no XCom is even read."""
    db = store.db
    match question:
        case questions.GetVariable(key):
            variable = variables.resolve(db, store.cipher, key, asker.team)
            return ReadAnswer(variable and placeholders.for_variable(key, variable.value))
        case questions.GetConnection(conn_id):
            record = connections.resolve(db, store.cipher, conn_id, asker.team)
            return ReadAnswer(record and placeholders.for_connection(record))
        case questions.PullXComs():
            return ReadAnswer(_made_up_xcoms(question))
        case questions.FindRuns():
            for dag_id in question.dag_ids:
                View(db, asker).require_readable(dag_id)
            found = runs.find(db, question, hidden=dag_access.hidden_ids(db, asker.principal))
            return ReadAnswer([_without_secrets(db, run) for run in found])
        case questions.FindAssetEvents():
            return ReadAnswer([])
        case questions.GetState():
            return ReadAnswer(None)
    raise Forbidden(f"A preview gets no answer to {type(question).__name__}.")


def _made_up_xcoms(wanted: questions.PullXComs) -> list[XComValue]:
    return [
        XComValue(wanted.run_id, task_id, index, json.dumps(text))
        for task_id in wanted.task_ids or ("*",)
        for text in [placeholders.for_xcom(task_id, wanted.key or "*")]
        for index in wanted.map_indexes or (UNMAPPED,)
    ]


def _without_secrets(db: sa.Connection, run: runs.Run) -> RunInfo:
    if run.info.conf == "{}":
        return run.info
    # A task may have filled it from XComs and connections. An old run does not say who did.
    if run.triggered_by in (TriggeredBy.OPERATOR, None):
        return replace(run.info, conf=placeholders.for_all_of_conf(run.shown_conf))
    params = dags.spec(db, run.dag_version_id).params
    passwords = [name for name, each in params.items() if each.schema.get("format") == "password"]
    return replace(run.info, conf=placeholders.for_conf(run.shown_conf, passwords))
