"""The updates of assets that were stored before they had columns to be searched by."""

import sqlalchemy as sa
from support.specs import DATE
from support.stored import migrate_to

from orchestrator.core import struct_json
from orchestrator.core.listing import Page, Range
from orchestrator.core.records import AssetEvent, AssetUpdate, RunInfo
from orchestrator.store import schema
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import asset_search, assets
from orchestrator.store.runs.asset_search import EventSearch


def test_they_are_found_by_source_time_and_alias_after_the_upgrade(empty_url):
    dates = dict.fromkeys(("logical_date", "interval_start", "interval_end", "run_after"), DATE)
    run = RunInfo(dag_id="maker", run_id="r", run_type="manual", state="running", **dates)
    # Postgres would refuse the first of these secrets as JSON.
    update = AssetUpdate("a", "a", aliases=("daily",), secrets=("\0", "\\u0000"))
    made, posted = AssetEvent(update, DATE, run, "t", 2), AssetEvent(AssetUpdate("b", "b"), DATE)
    database = Postgres(empty_url, timeouts=False)
    with database.transaction() as db:
        migrate_to(db, "0011")
        insert = sa.text("INSERT INTO asset_events (name, uri, event) VALUES (:uri, :uri, :event)")
        for event in (made, posted):
            row = {"uri": event.update.uri, "event": struct_json.encode(event).decode()}
            db.execute(insert, row)
    schema.migrate(database)
    with database.connect() as db:
        for search, wanted in (
            (EventSearch(None, "maker", "r", "t", 2), [made]),
            (EventSearch(map_index=-1), [posted]),
            (EventSearch(at=Range(gte=DATE, lte=DATE)), [made, posted]),
        ):
            found = asset_search.find(db, search, None, (), Page()).items
            assert [each.event for each in found] == wanted
        assert assets.with_key(db, "alias:daily") == [made]
