"""The assets that current DAGs name, with the DAGs that update each and those that wait for it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.assets import DEFAULT_GROUP
from orchestrator.core.spec.dag import DagSpec
from orchestrator.store.db.tables.code import dag_versions, dags, specs, versions
from orchestrator.store.runs import assets

# Only to spare reading the others: a spec leaves out these fields unless they hold something.
_SPEC = specs.c.spec
_NAMES_ANY = (_SPEC.contains(f'"{name}":') for name in ("assets", "outlets", "asset_aliases"))
_WITH_ASSETS = (
    sa.select(_SPEC, versions.c.submitted_at)
    .select_from(dags.join(dag_versions).join(specs).join(versions))
    .where(dags.c.present, sa.or_(*_NAMES_ANY))
    .order_by(dags.c.dag_id)
)


class Mention(NamedTuple):
    """A task that updates or reads an asset, or with no task a schedule that waits for it."""

    dag_id: str
    task_id: str | None
    writes: bool
    at: datetime  # when that version of the DAG was submitted


@dataclass
class KnownAsset:
    """An asset, and the ids of the DAGs that have to do with it."""

    uri: str
    name: str
    since: datetime
    group: str = DEFAULT_GROUP
    extra: dict[str, Any] = field(default_factory=dict)
    mentions: list[Mention] = field(default_factory=list)
    named_by: set[str] = field(default_factory=set)

    @property
    def producers(self) -> set[str]:
        return {mention.dag_id for mention in self.mentions if mention.writes}

    @property
    def consumers(self) -> set[str]:
        return {mention.dag_id for mention in self.mentions if mention.task_id is None}


def list_all(db: sa.Connection) -> list[KnownAsset]:
    """List the assets by URI. One that has only been referred to by name has that as its URI."""
    return read(db)[0]


def read(
    db: sa.Connection, hidden: Collection[str] = ()
) -> tuple[list[KnownAsset], dict[str, tuple[str, datetime]]]:
    """Return the assets of all but the `hidden` DAGs, and by name each alias's group and time."""
    found = [(struct_json.decode(text, DagSpec), at) for text, at in db.execute(_WITH_ASSETS)]
    names: dict[str, str] = {}  # by URI. A name holds for all, whichever DAG gives it
    for declared in (asset for spec, _ in found for asset in spec.assets):
        if names.get(declared.uri, declared.uri) == declared.uri:
            names[declared.uri] = declared.name
    uris = {name: uri for uri, name in names.items()}
    known: dict[str, KnownAsset] = {}
    aliases: dict[str, tuple[str, datetime]] = {}

    def note(uri: str, dag_id: str, at: datetime) -> KnownAsset:
        asset = known.setdefault(uri, KnownAsset(uri, names.get(uri, uri), at))
        asset.named_by.add(dag_id)
        asset.since = min(asset.since, at)
        return asset

    for spec, at in found:
        if (dag_id := spec.dag_id) in hidden:
            continue
        for declared in spec.assets:
            asset = note(declared.uri, dag_id, at)
            asset.group = declared.group if asset.group == DEFAULT_GROUP else asset.group
            asset.extra = asset.extra or declared.extra
            asset.mentions += (Mention(dag_id, task_id, False, at) for task_id in declared.read_by)
        for task in spec.tasks:
            for uri in dict.fromkeys(task.outlets):
                note(uri, dag_id, at).mentions.append(Mention(dag_id, task.task_id, True, at))
        for key in sorted(keys_in(spec.schedule.assets)) if spec.schedule.assets else ():
            kind, _, text = key.partition(":")
            if kind == "alias":
                aliases.setdefault(text, (DEFAULT_GROUP, at))
                continue
            uri = text if kind == "uri" else uris.get(text) or assets.uri_of(db, text) or text
            asset = note(uri, dag_id, at)
            if dag_id not in asset.consumers:
                asset.mentions.append(Mention(dag_id, None, False, at))
            if kind == "name" and asset.name == asset.uri:
                asset.name = text
        aliases |= {name: (group, at) for name, group in spec.asset_aliases.items()}
    return [known[uri] for uri in sorted(known)], aliases


def uri_for(db: sa.Connection, key: str) -> str:
    """The URI of the asset that a key such as "name:orders" stands for."""
    kind, _, text = key.partition(":")
    if kind == "uri":
        return text
    declared = (asset.uri for asset in list_all(db) if asset.name == text)
    return next(declared, None) or assets.uri_of(db, text) or text
