"""The assets that current DAGs name, with the DAGs that update each and those that wait for it."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.dag import DagSpec
from orchestrator.store.db.tables.code import dag_versions, dags
from orchestrator.store.runs import assets

# Only to spare reading the others: a spec leaves out these fields unless they hold something.
_SPEC = dag_versions.c.spec
_WITH_ASSETS = (
    sa.select(_SPEC)
    .join_from(dags, dag_versions)
    .where(dags.c.present, _SPEC.contains('"assets":') | _SPEC.contains('"outlets":'))
    .order_by(dags.c.dag_id)
)


@dataclass
class KnownAsset:
    """An asset, and the ids of the DAGs that have to do with it."""

    uri: str
    name: str
    producers: set[str] = field(default_factory=set)
    consumers: set[str] = field(default_factory=set)
    named_by: set[str] = field(default_factory=set)  # these, and those that only read it


def list_all(db: sa.Connection) -> list[KnownAsset]:
    """List the assets by URI. One that has only been referred to by name has that as its URI."""
    specs = [struct_json.decode(text, DagSpec) for text in db.scalars(_WITH_ASSETS)]
    known: dict[str, KnownAsset] = {}

    def note(uri: str, dag_id: str) -> KnownAsset:
        asset = known.setdefault(uri, KnownAsset(uri, uri))
        asset.named_by.add(dag_id)
        return asset

    for spec in specs:
        for declared in spec.assets:
            if (asset := note(declared.uri, spec.dag_id)).name == asset.uri:
                asset.name = declared.name
        for uri in (uri for task in spec.tasks for uri in task.outlets):
            note(uri, spec.dag_id).producers.add(spec.dag_id)
    uris = {asset.name: asset.uri for asset in known.values()}
    for spec in specs:
        for key in keys_in(spec.schedule.assets) if spec.schedule.assets else ():
            kind, _, text = key.partition(":")
            if kind == "uri":
                note(text, spec.dag_id).consumers.add(spec.dag_id)
            elif kind == "name":
                asset = note(uris.get(text) or assets.uri_of(db, text) or text, spec.dag_id)
                asset.consumers.add(spec.dag_id)
                asset.name = text if asset.name == asset.uri else asset.name
    return [known[uri] for uri in sorted(known)]


def uri_for(db: sa.Connection, key: str) -> str:
    """The URI of the asset that a key such as "name:orders" stands for."""
    kind, _, text = key.partition(":")
    if kind == "uri":
        return text
    declared = (asset.uri for asset in list_all(db) if asset.name == text)
    return next(declared, None) or assets.uri_of(db, text) or text
