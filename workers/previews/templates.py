"""Rendering the templates of both sides of a preview for one run of each DAG, to compare them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.previews import renderings
from orchestrator.core.previews.renderings import Field, Fields, Place
from orchestrator.core.previews.report import FieldChange, Rendered
from orchestrator.core.records import RunInfo
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.spec.dag import DagSpec
from orchestrator.protocol.jobs import RenderFile
from orchestrator.protocol.notices import FileRendered
from workers.loading.dag_files import AT_ONCE
from workers.previews.sides import Side

_MOST_FIELDS = 200  # of one DAG
_MOST_CHARS = 4_000_000  # of all diffs together
_OUT_OF_TIME = f"A preview renders for at most {limits.PREVIEW_RENDERING_SECONDS:g} s."


class Version(NamedTuple):
    """A DAG as one side has loaded it."""

    side: Side
    spec: DagSpec


@dataclass
class Pair:
    """Two versions of a DAG, and what has been found of the fields in which they differ."""

    before: Version | None
    after: Version
    run: RunInfo
    is_made_up: bool  # the run is, as the DAG has had none
    olds: list[Fields] = field(default_factory=list)  # one for each round
    news: list[Fields] = field(default_factory=list)
    problem: str | None = None


def compare(pairs: list[Pair]) -> dict[str, Rendered]:
    """Return by DAG id how the templates differ. If time runs out, the last pairs go without."""
    deadline = time.monotonic() + limits.PREVIEW_RENDERING_SECONDS
    _render_round(pairs, deadline)
    if differing := [p for p in pairs if p.before and p.olds and p.olds[0]]:
        time.sleep(1 - time.time() % 1)  # so that a time in whole seconds differs too
        _render_round(differing, deadline + limits.PREVIEW_RENDERING_SECONDS)
    found, room = {}, _MOST_CHARS
    for pair in pairs:
        changes = list(renderings.changes(pair.olds, pair.news)) if pair.news else []
        changes.sort(key=lambda change: change.error is None)
        shown = []
        for change in changes[:_MOST_FIELDS]:
            room -= sum(map(len, change.diff))
            shown.append(change if room > 0 else _without_diff(change))
        found[pair.run.dag_id] = Rendered(
            None if pair.is_made_up else pair.run.run_id,
            iso(pair.run.logical_date),
            tuple(shown),
            len(changes) - len(shown),
            pair.problem,
        )
    return found


def _without_diff(change: FieldChange) -> FieldChange:
    return replace(change, diff=(), lines_left_out=change.lines_left_out + len(change.diff))


def _render_round(pairs: Iterable[Pair], deadline: float) -> None:
    """Render each once more. The DAGs of one file share a process."""
    by_files = defaultdict(list)
    for pair in pairs:
        old = pair.before and pair.before.side.source_of(pair.before.spec)
        by_files[old, pair.after.spec.file].append(pair)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(lambda together: _render_files(together, deadline), by_files.values()))


def _render_files(pairs: list[Pair], deadline: float) -> None:
    runs = tuple(pair.run for pair in pairs)
    olds: Mapping[str, Fields] = {}
    try:
        if time.monotonic() > deadline:
            raise _NotRendered(_OUT_OF_TIME)
        if before := pairs[0].before:
            olds = _render(before, runs, "The code in use")
        # If the code in use gives the same again, all that differs is the new code's doing.
        if all(pair.olds and _holds(olds.get(pair.run.dag_id, {}), pair.olds[0]) for pair in pairs):
            return
        news = _render(pairs[0].after, runs, "The new code")
    except _NotRendered as error:
        for pair in pairs:
            pair.problem = None if pair.news else str(error)
        return
    for pair in pairs:
        old, new = olds.get(pair.run.dag_id, {}), news.get(pair.run.dag_id, {})
        if pair.news:
            places: Iterable[Place] = {**pair.olds[0], **pair.news[0]}
        else:
            places = renderings.differing(old, new)
        # Only these are kept, as all the SQL of a large bundle need not fit in memory.
        pair.olds.append({place: old[place] for place in places if place in old})
        pair.news.append({place: new.get(place, Field("")) for place in places})


def _holds(fields: Fields, part: Fields) -> bool:
    return all(fields.get(place) == each for place, each in part.items())


class _NotRendered(Exception):
    """A file's templates were not rendered. The message says why, as a sentence."""


def _render(version: Version, runs: tuple[RunInfo, ...], whose: str) -> dict[str, Fields]:
    side = version.side
    ended = side.run(RenderFile(side.source_of(version.spec), runs))
    hide = ended.requests.masker.hide
    if not isinstance(ended.result, FileRendered):
        raise _NotRendered(f"{whose} stopped: {side.placeless(ended.ending, str)}.")
    result = side.placeless(ended.result, FileRendered)
    if result.fault:
        raise _NotRendered(f"{whose} failed: {hide(result.fault)}")
    return {
        dag_id: {
            place: Field(hide(text), template and hide(template), error and hide(error), needs_more)
            for place, (text, template, error, needs_more) in fields
        }
        for dag_id, fields in result.fields.items()
    }
