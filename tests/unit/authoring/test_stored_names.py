"""What is stored names our classes and modules in a way that survives their moving."""

import dataclasses
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec

import pytest

from orchestrator.airflow_compat.names import lookup
from orchestrator.authoring.assets.definitions import Asset, AssetAlias, Dataset, Model
from orchestrator.authoring.extensions.triggers import StartTriggerArgs, TriggerEvent
from orchestrator.operators.sensors.time_triggers import DateTimeTrigger, TimeDeltaTrigger
from orchestrator.protocol import xcom_classes
from orchestrator.protocol.xcom_codec import decode, encode
from orchestrator.runtime.tracing.stored_modules import MODULE_BY_STORED_NAME

# Each with the module that version 0.1 wrote into XComs and triggers' arguments.
VALUES = [
    (Asset("orders", "s3://shop/orders", extra={"rows": 3}), "assets"),
    (Dataset("s3://shop/users"), "assets"),
    (Model("ranker"), "assets"),
    (Asset.ref(name="orders"), "assets"),
    (AssetAlias("daily"), "assets"),
    (TriggerEvent({"status": "done"}), "extensions"),
    (StartTriggerArgs("my.Trigger", "wake", timeout=timedelta(seconds=3)), "extensions"),
]


@pytest.mark.parametrize(("value", "old_module"), VALUES, ids=lambda each: type(each).__name__)
def test_our_classes_are_stored_by_name_and_still_open_by_their_old_path(value, old_module):
    name, text = type(value).__name__, encode(value)
    assert json.loads(text)["value"][0] == f"orchestrator:{name}"
    old_text = text.replace("orchestrator:", f"orchestrator.authoring.{old_module}:")
    for opened in (decode(text), decode(old_text)):
        assert type(opened) is type(value) and vars(opened) == vars(value)


def test_every_dataclass_that_users_can_import_has_a_stored_name():
    places = {place for names in lookup.modules().values() for place in names.values()}
    served = [lookup.fetch(place) for place in places]
    classes = [each for each in served if isinstance(each, type) and dataclasses.is_dataclass(each)]
    paths = {xcom_classes.class_path_of(cls) for cls in classes}
    assert len(paths) >= len(VALUES)
    assert [path for path in paths if not path.startswith("orchestrator:")] == []


class Table(Asset):
    pass


def test_a_users_subclass_is_stored_under_its_own_path():
    assert type(decode(encode(Table("orders")))) is Table


@pytest.mark.parametrize(
    "trigger", [DateTimeTrigger(datetime(2024, 3, 5, tzinfo=UTC)), TimeDeltaTrigger(timedelta())]
)
def test_built_in_triggers_are_stored_under_airflows_path(trigger):
    assert trigger.serialize()[0] == "airflow.providers.standard.triggers.temporal.DateTimeTrigger"


def test_every_stored_module_name_leads_to_a_module():
    assert [name for name, module in MODULE_BY_STORED_NAME.items() if not find_spec(module)] == []


LIST_LATE_MODULES = """
import sys
from pathlib import Path
from orchestrator.runtime.forkserver import preloading, server

preloading.warm_up()
top = Path(server.__file__).parents[3]
for package in ("authoring", "operators", "airflow_compat"):
    for file in (top / "orchestrator" / package).rglob("[!_]*.py"):
        if file.parent.name == "typed":  # for type checkers: no DAG file imports these
            continue
        if (name := ".".join(file.relative_to(top).with_suffix("").parts)) not in sys.modules:
            print(name)
"""


def test_every_module_that_a_fork_server_lacks_has_a_stored_name():
    late = subprocess.check_output([sys.executable, "-c", LIST_LATE_MODULES], text=True).split()
    assert late and set(late) - set(MODULE_BY_STORED_NAME.values()) == set()
