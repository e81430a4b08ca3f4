"""XComs and rendered templates, as Airflow 2.11.2 and 3.3.2 have given them through their APIs."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pendulum
import pytest

from orchestrator.cli.takeover.airflow.session import base_url
from orchestrator.cli.takeover.airflow.xcom_values import LARGEST, convert
from orchestrator.cli.takeover.template_diff import is_same
from orchestrator.core.errors import BadInput
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.inquiries import RenderedField


def of_3(name, data):
    return {"__classname__": name, "__version__": 1, "__data__": data}


BERLIN = of_3("builtins.tuple", ["Europe/Berlin", "pendulum.tz.timezone.Timezone", 1, True])
IN_BERLIN = pendulum.datetime(2020, 1, 1, tz="Europe/Berlin")
VALUES = [
    (2, {"a": [1, "123", None, True]}, {"a": [1, "123", None, True]}),
    (2, ["decimal.Decimal@version=1(1.5)"], [Decimal("1.5")]),
    (2, "datetime.timedelta@version=2(86400.0)", timedelta(1)),
    (2, "datetime.datetime@version=2(timestamp=1577836800.0,tz=None)", datetime(2020, 1, 1)),
    (
        2,
        "datetime.datetime@version=2(timestamp=1577836800.0,tz=(UTC,pendulum.tz.timezone.FixedTimezone,1,True))",
        datetime(2020, 1, 1, tzinfo=UTC),
    ),
    (
        2,
        "pendulum.datetime.DateTime@version=2(timestamp=1577833200.0,tz=(Europe/Berlin,pendulum.tz.timezone.Timezone,1,True))",
        IN_BERLIN,
    ),
    (
        3,
        {"a": of_3("builtins.tuple", [1, of_3("datetime.date", "2020-01-01")])},
        {"a": (1, date(2020, 1, 1))},
    ),
    (3, of_3("pendulum.datetime.DateTime", {"tz": BERLIN, "timestamp": 1577833200.0}), IN_BERLIN),
    (3, "(1,2)", "(1,2)"),
    (3, {"$type": "date"}, {"$type": "date"}),
]


@pytest.mark.parametrize(("major", "given", "pushed"), VALUES)
def test_a_task_reads_what_was_pushed_in_airflow(major, given, pushed):
    text, flaw = convert(given, major, has_backend=False)
    assert (repr(xcom_codec.decode(text)), flaw) == (repr(pushed), None)


@pytest.mark.parametrize(
    ("major", "given"),
    [
        (2, "shop.Order@version=0(x=1)"),
        (3, [of_3("shop.Order", {})]),
        (3, "x" * LARGEST),
        (3, of_3("datetime.date", 7)),
    ],
    ids=["text of an object", "object", "large", "malformed"],
)
def test_a_task_fails_on_a_value_that_could_not_be_copied(major, given):
    text, flaw = convert(given, major, has_backend=False)
    assert flaw and "not copied" in xcom_codec.to_plain(text)
    with pytest.raises(BadInput, match="could not be copied from Airflow"):
        xcom_codec.decode(text)


def test_what_may_have_been_a_tuple_is_reported():
    assert "tuple" in convert({"a": "(1,2)"}, 2, has_backend=False).flaw


@pytest.mark.parametrize(("major", "stored"), [(2, b'"s3://x"'), (3, "s3://x")])
def test_a_backend_is_handed_what_it_has_stored(major, stored):
    assert xcom_codec.decode_stored(convert("s3://x", major, has_backend=True).text)[0] == stored


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ("run --key *** --fast", "run --key k --fast", True),
        ("run --key *** --fast", "run --key k --slow", False),
        ("ab***ba", "aba", False),
        ({"a": "***", "b": [1]}, {"a": 5, "b": [1]}, True),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ("/theirs/x.sql", "/ours/x.sql", True),
        ("['2020', 1]", ["2020", 1], True),
        ([0], [None], False),
        ([], None, True),
    ],
)
def test_templates_are_the_same_but_for_masks_and_folders(theirs, ours, expected):
    assert is_same(theirs, RenderedField("t", "f", ours, str(ours)), "/ours", "/theirs") is expected


@pytest.mark.parametrize("tail", ["", "/", "/home", "/api/v1/", "/dags/etl/grid?tab=logs"])
def test_an_address_may_be_copied_from_the_browser(tail):
    assert base_url(f" https://example.com/team{tail}") == "https://example.com/team"
