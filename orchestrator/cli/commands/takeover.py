"""`airflow compare`, `airflow adopt` and `airflow return`."""

import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client
from orchestrator.cli.commands import pausing
from orchestrator.cli.output import console
from orchestrator.cli.takeover import comparing, plans, settings_diff
from orchestrator.cli.takeover.adopting import Adoption
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.airflow.session import Session, base_url
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.move import Ledger, Moved, Patience, threads
from orchestrator.cli.takeover.returning import NOT_CARRIED, Return
from orchestrator.core.errors import BadInput
from orchestrator.core.wording import listed
from orchestrator.protocol.takeover import Stage

_url = click.option("--url", required=True, help="Airflow's address, such as https://HOST.")
_moving = options.combined(
    _url,
    click.argument("dags", nargs=-1, required=True, metavar="DAG…"),
    click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing."),
    click.option(
        "--timeout",
        type=click.FloatRange(0),
        metavar="SECONDS",
        help="Give up after waiting so long for open runs.  [default: never]",
    ),
    options.yes,
    options.as_json,
)


@click.group()
def airflow() -> None:
    """Move DAGs from a live Airflow 2 or 3, through its REST API, and back.

    The login is in AIRFLOW_API_USER and AIRFLOW_API_PASSWORD, or in AIRFLOW_API_TOKEN.
    """


@contextmanager
def _connected(url: str, cluster: Cluster) -> Iterator[Airflow]:
    if base_url(url) in (cluster.client.url, f"{cluster.client.url}/airflow"):
        raise BadInput("--url is this cluster. Give the address of the Airflow.")
    session = Session(url)
    try:
        yield Airflow(session)
    finally:
        session.is_closed.set()


def _print_under(heading: str, lines: Iterable[str], *, err: bool = False) -> None:
    click.echo("\n  ".join(map(console.one_line, (heading, *lines))), err=err)


@airflow.command()
@_url
@click.argument("dags", nargs=-1, metavar="[DAG…]")
@options.as_json
def compare(url: str, dags: Sequence[str], as_json: bool) -> None:
    """List where Airflow's DAGs, or some of them, differ from ours. It changes nothing.

    The exit code is 1 if any differs.
    """
    cluster = Cluster(Client())
    with _connected(url, cluster) as there, threads() as pool:
        ours = {links.dag_id for links in cluster.links()}
        for dag_id in dags:
            if dag_id not in ours:
                comparing.require_known(there, dag_id)
        chosen, found = list(dict.fromkeys(dags or there.dag_ids)), {}
        results = pool.map(lambda dag_id: comparing.compare(there, cluster, dag_id), chosen)
        for dag_id, result in zip(chosen, results, strict=True):
            found[dag_id] = {"same": not result.differences, **asdict(result)}
            if not as_json:
                templates = console.counted(result.templates_compared, "rendered template")
                verdict = "differs." if result.differences else f"same, with {templates}."
                _print_under(f"{dag_id}: {verdict}", [*result.differences, *_notes(result.remarks)])
        settings = settings_diff.compare(there, cluster)
    differing = sum(not each["same"] for each in found.values())
    if as_json:
        console.print_json({"airflow": there.version, "dags": found, **asdict(settings)})
    else:
        count = f"{len(found) - differing} of {console.counted(len(found), 'DAG')}"
        click.echo(f"\nThe same as in Airflow {there.version}: {count}.")
        for sentence in settings.sentences():
            click.echo(console.one_line(sentence))
    if differing:
        click.get_current_context().exit(1)


def _notes(remarks: Iterable[str]) -> Iterator[str]:
    return (f"Note: {remark}" for remark in remarks)


@contextmanager
def _move(url: str, dags: Sequence[str]) -> Iterator[tuple[Airflow, Cluster, Ledger]]:
    """Connect to both sides. However it ends, say which DAGs neither side may be running."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster = Cluster(Client())
    ledger = Ledger(cluster, list(dict.fromkeys(dags)))
    try:
        with _connected(url, cluster) as there:
            yield there, cluster, ledger
    finally:
        for warning in ledger.warnings():
            click.secho(warning, fg="yellow", err=True)


def _show(plan: plans.Plan, side: str, more: Iterable[str], *, err: bool) -> None:
    for dag_id, dag in plan.dags.items():
        lines = [*(f"Differs: {each}" for each in dag.differences), *_notes(dag.remarks)]
        _print_under(f"{dag_id}: {dag.summary}", lines, err=err)
    if plan.left_behind:
        lines = [f"{dag_id}: {'; '.join(why)}." for dag_id, why in plan.left_behind.items()]
        _print_under(f"Tied to these, and left behind {side}:", lines, err=err)
    for sentence in more:
        click.echo(console.one_line(sentence), err=err)


def _as_json(dag: plans.DagPlan) -> dict[str, Any]:
    fields = asdict(dag)
    return {"done": not fields.pop("is_moved"), **fields}


def _report(plan: plans.Plan, done: Iterable[Moved], verb: str, where: str, as_json: bool) -> None:
    """Say what becomes of each DAG as it happens, or else print it all at the end."""
    dags: dict[str, Any] = {d: _as_json(dag) for d, dag in plan.dags.items()}
    for moved in done:
        dags[moved.dag_id] |= {"done": True, "runs": moved.runs, "paused": moved.paused}
        dags[moved.dag_id]["remarks"] = moved.remarks
        state = "is paused" if moved.paused else "runs"
        heading = (
            f"{verb} {moved.dag_id}, with {console.counted(moved.runs, 'run')}. It {state} {where}."
        )
        _print_under(heading, moved.remarks, err=as_json)
    if as_json:
        console.print_json({"dags": dags, "left_behind": plan.left_behind})


@airflow.command()
@_moving
@click.option("--force", is_flag=True, help="Adopt a DAG although `compare` finds differences.")
@click.option("--since", type=options.DATE, help="Copy only the runs that were due from then on.")
def adopt(
    url: str,
    dags: Sequence[str],
    dry_run: bool,
    timeout: float | None,
    yes: bool,
    as_json: bool,
    force: bool,
    since: datetime | None,
) -> None:
    """Take DAGs over from Airflow, with their history.

    Each is paused there when it has no open run, and gets its former pause state here. The command
    can be interrupted and repeated at any point.
    """
    with _move(url, dags) as (there, cluster, ledger):
        plan = plans.for_adoption(there, cluster, ledger)
        settings = (
            settings_diff.compare(there, cluster) if plan.moving else settings_diff.Settings()
        )
        _show(plan, "in Airflow", settings.sentences(), err=as_json)
        faulted = [dag_id for dag_id, dag in plan.dags.items() if dag.differences]
        if faulted and not force:
            raise BadInput(
                f"Nothing was changed, as this differs from Airflow's: {listed(faulted)}. "
                "Mend that, or pass --force."
            )
        done: Iterable[Moved] = ()
        if plan.moving and not dry_run:
            console.confirm(f"Adopt {listed(plan.moving)}?", yes)
            adoption = Adoption(there, cluster, ledger, Patience(timeout), since)
            adoption.begin(plan.moving, lambda d: pausing.change(cluster.client, d, there.dialect))
            done = adoption.run(plan.groups)
        _report(plan, done, "Adopted", "here", as_json)


@airflow.command("return")
@_moving
def give_back(
    url: str, dags: Sequence[str], dry_run: bool, timeout: float | None, yes: bool, as_json: bool
) -> None:
    """Give DAGs back to Airflow, and record there the runs that were made here.

    Each is paused here when it has no open run, and gets its former pause state there. The command
    can be interrupted and repeated at any point.
    """
    with _move(url, dags) as (there, cluster, ledger):
        plan = plans.for_return(there, cluster, ledger)
        _show(plan, "here", [NOT_CARRIED] * bool(plan.moving), err=as_json)
        done: Iterable[Moved] = ()
        if not dry_run:
            for dag_id in plan.dags.keys() - plan.moving:
                if ledger.stage(dag_id) in (Stage.ADOPTING, Stage.RETURNING):
                    ledger.store(dag_id, ledger[dag_id].ended_as(Stage.RETURNED))
            if plan.moving:
                console.confirm(f"Return {listed(plan.moving)}?", yes)
                done = Return(there, cluster, ledger, Patience(timeout)).run(plan.groups)
        _report(plan, done, "Returned", "in Airflow", as_json)
