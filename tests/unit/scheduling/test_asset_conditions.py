import pytest

from orchestrator.authoring.assets.definitions import Asset, AssetAlias, Dataset, Metadata
from orchestrator.authoring.assets.events import OutletEvents
from orchestrator.core.records import AssetUpdate
from orchestrator.core.scheduling.asset_conditions import is_met, keys_in, keys_of

ORDERS, REFUNDS, RATES = Asset("orders", "s3://lake/orders"), Dataset("refunds"), Asset("rates")


def keys_after(*outlets):
    return {key for update in OutletEvents().updates(outlets) for key in keys_of(update)}


@pytest.mark.parametrize(
    ("updated", "met"),
    [([], False), ([ORDERS], False), ([ORDERS, REFUNDS], True), ([RATES], True)],
)
def test_a_condition_is_met_by_the_updates_that_it_names(updated, met):
    condition = (ORDERS & REFUNDS | RATES).condition()
    assert is_met(condition, keys_after(*updated)) is met
    assert keys_in(condition) == {"uri:s3://lake/orders", "uri:refunds", "uri:rates"}


@pytest.mark.parametrize(
    "same",
    [Asset.ref(name="orders"), Asset.ref(uri="s3://lake/orders"), Dataset("S3://a:b@lake/orders/")],
)
def test_an_asset_is_found_under_any_of_its_spellings(same):
    assert is_met(same.condition(), keys_after(ORDERS))


def test_an_alias_announces_only_what_the_task_added_to_it():
    alias, events = AssetAlias("daily"), OutletEvents()
    assert events.updates([alias]) == ()
    events.record(Metadata(ORDERS, {"rows": 3}, alias))
    (update,) = events.updates([ORDERS, alias])
    assert update == AssetUpdate("orders", "s3://lake/orders", '{"rows": 3}', ("daily",))
    assert is_met(alias.condition(), keys_of(update))


def test_what_is_no_watcher_is_refused():
    with pytest.raises(TypeError, match="AssetWatcher"):
        Asset("queue", watchers=[object()])
