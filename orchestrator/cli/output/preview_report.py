"""Putting the preview of a submission into words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from string import Formatter

from orchestrator.cli.output.documents import Block, Document, Item, Name, Section, Words
from orchestrator.core.previews.report import (
    DagPreview,
    Dependent,
    FieldChange,
    Outlook,
    Preview,
    Rendered,
    Setting,
)
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.load_report import LoadError, LoadWarning
from orchestrator.core.wording import number_of, shortened

_NAMED = 20
_MESSAGE_LINES, _LONGEST_LINE = 20, 500
_COUNTED = {
    "added": "added",
    "changed": "changed",
    "removed": "removed",
    "kept": "kept on old code",
    "unknown": "not compared",
    "same": "the same",
}
_TIES = {
    "sensor": "waits for {on}",
    "marker": "clears a task of {on}",
    "trigger": "triggers {on}",
    "triggered": "is triggered by {on}",
    "asset": "is scheduled on {target} from {on}",
}
_EFFECTS = {
    "removed": "which would be removed",
    "task_removed": "whose {target} would be removed",
    "tasks_removed": "which would lose tasks",
    "dropped": "which would no longer do that",
    "added": "which would be new",
    "schedule": "whose schedule would change",
    "changed": "which would change",
}
_EFFECTS_BY_TIE = {
    ("asset", "dropped"): "which would no longer update it",
    ("asset", "added"): "which would begin to update it",
    ("triggered", "added"): "which would begin to do that",
}


def describe(preview: Preview, *, with_problems: bool) -> Document:
    """Without `with_problems`, errors and warnings are left to be printed elsewhere."""
    title: list[str | Name] = ["Preview of ", Name(f"{preview.team}/{preview.bundle}")]
    if preview.current_version:
        title.append(f" against version {preview.current_version}")
    touched = [dag for dag in preview.changes if dag.change in ("added", "changed", "removed")]
    errors, warnings = (preview.errors, preview.new_warnings) if with_problems else ((), ())
    sections = [
        Section(["Errors"], list(map(_problem, errors))),
        Section(["Runs that would start at once"], list(_runs_at_once(touched))),
        Section(["DAGs that depend on what changes"], list(map(_dependent, preview.dependents))),
        Section(["Left as they are"], list(_left_alone(preview.changes))),
        Section(["Files and packages"], list(_files(preview))),
        *map(_dag_section, sorted(touched, key=_urgency)),
        Section(["New warnings"], list(map(_problem, warnings))),
    ]
    return Document(title, list(_summary(preview)), [each for each in sections if each.items])


def _summary(preview: Preview) -> Iterator[Words]:
    if preview.state == "failed":
        yield ["The preview could not be made: ", Name(preview.problem or "")]
        return
    if preview.state == "rejected":
        yield [f"It would be refused, with {number_of(len(preview.errors), 'error')}."]
        if preview.broken_files:
            yield ["With ", Name("--keep-going"), ", the files that do load would be taken."]
        return
    if preview.broken_files:
        broken = number_of(len(preview.broken_files), "broken file")
        yield [f"It would be taken without {broken}: ", *_names(preview.broken_files), "."]
    if preview.state == "unchanged":
        yield ["Nothing would change."]
        return
    counts = Counter[str](dag.change for dag in preview.changes)
    counted = ", ".join(f"{counts[k]:,} {words}" for k, words in _COUNTED.items() if counts[k])
    yield [f"DAGs: {counted}." if preview.current_version else f"A new bundle. DAGs: {counted}."]
    if not any(counts[kind] for kind in ("added", "changed", "removed")):
        yield ["The code would change, though no graph, schedule or template shows it."]
    failing = [f for dag in preview.changes for f in _fields(dag) if f.error and not f.error_before]
    starting = sum(dag.runs_at_once for dag in preview.changes)
    breaking = {each.dag_id for each in preview.dependents if each.breaks}
    alarms = [
        f"{number_of(count, noun)} {words}"
        for count, noun, words in (
            (starting, "run", "would start at once"),
            (len(failing), "template", "would fail to render"),
            (len(breaking), "dependent DAG", "would break"),
        )
        if count
    ]
    if alarms:
        yield [f"Take care: {'; '.join(alarms)}."]


def _problem(problem: LoadError | LoadWarning) -> Item:
    place = f"{problem.file}:{problem.line}" if problem.line else problem.file
    return Item([Name(place)], [_message(problem.message)])


def _message(text: str) -> Block:
    lines = [shortened(line, _LONGEST_LINE) for line in text.split("\n")]
    return Block(lines if len(lines) <= _MESSAGE_LINES else [*lines[:_MESSAGE_LINES], "…"])


def _runs_at_once(dags: Sequence[DagPreview]) -> Iterator[Item]:
    for dag in dags:
        if dag.runs_at_once and dag.after:
            most = dag.max_active_runs or 0
            pace = f", {most} at a time" if dag.runs_at_once > most else ""
            yield Item([Name(dag.dag_id), f": {_due(dag.after)}{pace}"])


def _due(outlook: Outlook) -> str:
    count = f"{'more than ' * outlook.more_due}{number_of(outlook.due, 'run')}"
    if not (outlook.next_runs and outlook.last_due):
        return f"{count}, for updates of assets that are waiting"
    first, last = _moment(outlook.next_runs[0].logical_date), _moment(outlook.last_due)
    if outlook.more_due:
        return f"{count}, from {first} on"
    return f"{count}, for {first}" + f" to {last}" * (first != last)


def _moment(text: str) -> str:
    return text[:19].replace("T", " ").removesuffix(":00")


def _dependent(dependent: Dependent) -> Item:
    tie, effect = dependent.tie, dependent.effect
    template = f"{_TIES[tie]}, {_EFFECTS_BY_TIE.get((tie, effect)) or _EFFECTS[effect]}"
    words: list[str | Name] = ["Would break: "] if dependent.breaks else []
    words += [Name(dependent.dag_id), " of ", Name(dependent.team)]
    words += [", in its task ", Name(dependent.task_id), ", "] if dependent.task_id else [" "]
    for text, field, _, _ in Formatter().parse(template):
        words += [text, Name(getattr(dependent, field))] if field else [text]
    return Item(words)


def _left_alone(dags: Sequence[DagPreview]) -> Iterator[Item]:
    reasons = (
        ("kept", "Kept on their old code, as the new does not load: "),
        ("unknown", "Not compared, as their files need real secrets: "),
    )
    for change, lead in reasons:
        if found := [dag.dag_id for dag in dags if dag.change == change]:
            yield Item([lead, *_names(found)])
    for dag in dags:
        if dag.change == "same" and dag.rendered and dag.rendered.problem:
            words: Words = ["The templates of ", Name(dag.dag_id), " were not compared"]
            yield Item(words, [_message(dag.rendered.problem)])


def _files(preview: Preview) -> Iterator[Item]:
    files = preview.files
    if preview.current_version:
        for lead, names in (
            ("Added", files.added),
            ("Changed", files.changed),
            ("Removed", files.removed),
        ):
            if names:
                yield Item([f"{lead}: ", *_names(names)])
    edited = {*files.added, *files.changed}
    if quiet := [d.dag_id for d in preview.changes if d.change == "same" and d.file in edited]:
        yield Item(
            ["In those files, with the same graph, schedule and templates: ", *_names(quiet)]
        )
    if preview.packages:
        yield Item(["Packages: ", *_settings(preview.packages)])


def _fields(dag: DagPreview) -> Sequence[FieldChange]:
    return dag.rendered.fields if dag.rendered else ()


def _urgency(dag: DagPreview) -> tuple[bool, bool]:
    return not any(field.error for field in _fields(dag)), dag.change == "added"


def _dag_section(dag: DagPreview) -> Section:
    heading: Words = [Name(dag.dag_id), f": {dag.change}, in ", Name(dag.file)]
    items = [*_tasks(dag), *_schedule(dag), *(_rendered(dag.rendered) if dag.rendered else ())]
    return Section(heading, items or [Item(["It has no tasks"])])


def _tasks(dag: DagPreview) -> Iterator[Item]:
    for how, task_ids in (("added", dag.tasks_added), ("removed", dag.tasks_removed)):
        if task_ids:
            yield Item([f"Tasks {how}: ", *_names(task_ids)])
    alike = defaultdict(list)
    for task_id, settings in dag.task_settings.items():
        alike[settings].append(task_id)
    for settings, same in list(alike.items())[:_NAMED]:
        yield Item(
            [f"Task{'s' * (len(same) > 1)} ", *_names(same), " changed: ", *_settings(settings)]
        )
    if others := [task_id for same in list(alike.values())[_NAMED:] for task_id in same]:
        yield Item(["Also changed: ", *_names(others)])
    if by_template := [
        task_id for task_id in dag.tasks_changed if task_id not in dag.task_settings
    ]:
        yield Item(["Only the templates differ in ", *_names(by_template)])
    if dag.settings:
        yield Item(["Settings: ", *_settings(dag.settings)])


def _settings(settings: Sequence[Setting]) -> Iterator[str | Name]:
    for position, setting in enumerate(settings[:_NAMED]):
        yield from ("; " * bool(position), Name(setting.name))
        if setting.before is not None and setting.after is not None:
            yield from (" from ", Name(setting.before), " to ", Name(setting.after))
    yield f"; and {len(settings) - _NAMED:,} more" * (len(settings) > _NAMED)


def _schedule(dag: DagPreview) -> Iterator[Item]:
    if dag.change == "added" and dag.after:
        yield Item(["Schedule: ", Name(dag.after.schedule)])
    if dag.change == "changed" and not dag.schedule_changed:
        sides = [("Next runs, as before", dag.after)]
    else:
        sides = [("Next runs before", dag.before), ("Next runs after", dag.after)]
    is_timed = any(side and (side.next_runs or side.problem) for _, side in sides)
    for lead, outlook in sides if is_timed else ():
        if outlook and outlook.problem:
            yield Item([f"{lead}: none"], [_message(outlook.problem)])
        elif outlook:
            yield Item([f"{lead}: {_next_runs(outlook)}"], is_detail=len(sides) == 1)
    if dag.paused and dag.after and (dag.change == "added" or dag.schedule_changed):
        state = "It would be paused" if dag.change == "added" else "It is paused"
        yield Item(
            [state + (f". Unpausing it would start {_due(dag.after)}" if dag.after.due else "")]
        )


def _next_runs(outlook: Outlook) -> str:
    if not outlook.next_runs:
        return "none"
    first = outlook.next_runs[0]
    dates = ", ".join(_moment(run.logical_date) for run in outlook.next_runs)
    if first.run_at == first.logical_date:
        return f"{dates} UTC"
    return f"{dates} UTC (the first is due at {_moment(first.run_at)})"


def _rendered(rendered: Rendered) -> Iterator[Item]:
    if rendered.problem:
        yield Item(["Its templates were not compared"], [_message(rendered.problem)])
    if not rendered.fields:
        return
    date = f"{_moment(rendered.logical_date)} UTC" if rendered.logical_date else "no logical date"
    words: Words = [f"It has had no run, so templates are rendered for {date}"]
    if rendered.run_id:
        words = ["Templates are rendered for its latest run, ", Name(rendered.run_id), f" ({date})"]
    yield Item(words, is_detail=True)
    yield from map(_field, rendered.fields)
    if rendered.fields_left_out:
        yield Item([f"{rendered.fields_left_out:,} more of its fields differ"], is_detail=True)


def _field(change: FieldChange) -> Item:
    task = instance_name(change.task_id, change.map_index)
    words: list[str | Name] = [Name(change.field), " of ", Name(task)]
    more = [f"… and {change.lines_left_out:,} more lines"] if change.lines_left_out else []
    blocks = [Block(lines, is_diff=True)] if (lines := [*change.diff, *more]) else []
    if change.error and not change.error_before:
        return Item([*words, " would fail to render:"], [_message(change.error), *blocks])
    if change.error:
        words.append(" renders in neither version of a preview")
    elif change.needs_real_values:
        words.append(" does not render with placeholders")
    elif change.error_before:
        words.append(" would render again")
    else:
        return Item([*words, ":"], blocks, is_detail=True)
    return Item([*words, ". Its template:" * bool(blocks)], blocks, is_detail=True)


def _names(names: Sequence[str]) -> Iterator[str | Name]:
    for position, name in enumerate(names[:_NAMED]):
        yield from (", " * bool(position), Name(name))
    yield f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
