import json
import math
import random
import uuid
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import StrEnum
from zoneinfo import ZoneInfo

import attrs
import pendulum
import pydantic
import pytest

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.xcom_codec import decode, encode, split, to_plain


@dataclass(frozen=True)
class Point:
    x: int
    tags: tuple = ()


@dataclass
class Route:
    stops: list
    length: int = field(init=False, default=0)


@attrs.define
class Account:
    _number: int
    opened: date


class Order(pydantic.BaseModel):
    total: Decimal = pydantic.Field(alias="Total")
    at: datetime
    buyer: int = pydantic.Field(0, serialization_alias="buyerId")


@dataclass
class Packed:
    text: str
    __version__ = 3

    def serialize(self):
        return self.text.upper()

    @staticmethod
    def deserialize(data, version):
        return Packed(f"{data} v{version}")


CARRIED = [
    None,
    True,
    2**70,
    -0.5,
    math.inf,
    -math.inf,
    "nul \0, lone \udc80, astral \U0001f600",
    "$type",
    (1, ("a", [2])),
    {3},
    frozenset({(1, 2)}),
    Decimal("1.250"),
    uuid.UUID(int=7),
    date(2024, 2, 29),
    timedelta(days=-3, microseconds=1),
    datetime(2024, 1, 2, 3, 4, 5, 6),
    datetime(2024, 1, 2, tzinfo=UTC),
    datetime(2024, 1, 2, tzinfo=timezone(timedelta(hours=-5, minutes=-30))),
    datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    pendulum.datetime(2024, 10, 27, 2, 30, tz="Europe/Berlin", fold=0),
    pendulum.datetime(2024, 1, 1),
    pendulum.parse("2024-01-01T00:00+05:30"),
    pendulum.naive(2024, 1, 1),
    pendulum.date(2024, 1, 1),
    pendulum.timezone("Asia/Tokyo"),
    ZoneInfo("Asia/Tokyo"),
    {"$type": "tuple", "value": [1]},
    {"$type": {"$type": "object", "value": ["os:system", 0, "true"]}},
    Point(1, ("a",)),
    Route([Point(2)]),
    Account(7, date(2020, 1, 1)),
    Order(buyer=7, Total=Decimal("9.90"), at=datetime(2024, 1, 1)),
]


@pytest.mark.parametrize("value", CARRIED, ids=ascii)
def test_a_value_arrives_as_it_was_sent(value):
    text = encode(value)
    assert text.isascii() and "\0" not in text
    arrived = decode(text)
    assert (type(arrived), repr(arrived)) == (type(value), repr(value))


def test_any_nesting_arrives_intact_and_has_a_strict_json_view():
    dice = random.Random(1)

    def grow(depth):
        if depth == 0 or dice.random() < 0.2:
            return dice.choice(CARRIED)
        items = [grow(depth - 1) for _ in range(dice.randrange(4))]
        keyed = dict(zip(dice.sample(["$type", "value", "k"], 3), items, strict=False))
        return dice.choice([items, tuple(items), keyed])

    for _ in range(300):
        value = grow(4)
        assert repr(decode(encode(value))) == repr(value)
        json.dumps(to_plain(encode(value)), allow_nan=False, ensure_ascii=False).encode()


def test_nan_arrives_and_is_shown_as_text():
    assert math.isnan(decode(encode(math.nan)))
    assert to_plain(encode([math.nan, -math.inf])) == ["NaN", "-Infinity"]


def test_kinds_of_basic_values_arrive_as_the_basic_value():
    Color = StrEnum("Color", ["red"])
    Row = namedtuple("Row", "a b")
    value = {1: Color.red, "row": Row(1, 2), "span": pendulum.duration(days=2, seconds=1)}
    assert decode(encode(value)) == {"1": "red", "row": (1, 2), "span": timedelta(2, 1)}


def test_airflow_2_keeps_only_a_tuple_at_the_top():
    sent = {"pair": (1, 2), "frozen": frozenset({3}), None: {4}}
    assert decode(encode(sent, Dialect.AIRFLOW_2)) == {"pair": [1, 2], "frozen": [3], "null": {4}}
    assert decode(encode((1, (2,)), Dialect.AIRFLOW_2)) == (1, (2,))


def test_a_field_that_is_set_after_construction_arrives():
    route = Route([])
    route.length = 5
    assert decode(encode(route)).length == 5


def test_a_class_may_serialize_itself():
    assert decode(encode(Packed("a"))) == Packed("A v3")


@pytest.mark.parametrize("value", [object(), b"x", range(2), print, Point])
def test_a_value_that_cannot_be_stored_is_refused_by_its_type(value):
    with pytest.raises(BadInput, match=type(value).__name__):
        encode({"deep": [value]})


def test_a_value_past_a_limit_is_refused_with_the_limit():
    with pytest.raises(TooLarge, match="48 MB"):
        encode("x" * limits.XCOM_BYTES)
    loop = []
    loop.append(loop)
    with pytest.raises(TooLarge, match="100 levels"):
        encode(loop)


@pytest.mark.parametrize("path", ["os:mkdir", "pathlib:Path", "venv.__main__:x", "no_such:X"])
def test_decoding_calls_nothing_but_classes_of_data(path, tmp_path):
    text = json.dumps({"$type": "object", "value": [path, 0, {"path": str(tmp_path / "made")}]})
    with pytest.raises(BadInput):
        decode(text)
    assert not (tmp_path / "made").exists()
    assert to_plain(text) == {"path": str(tmp_path / "made")}


@pytest.mark.parametrize(
    ("value", "items"),
    [
        ([Point(1), (2,)], [Point(1), (2,)]),
        ((1, 2), [1, 2]),
        ({"a": {1}}, [("a", {1})]),
        ({"$type": "tuple"}, [("$type", "tuple")]),
        ({}, []),
    ],
)
def test_splitting_gives_the_items_to_map_over(value, items):
    assert [decode(item) for item in split(encode(value))] == items


@pytest.mark.parametrize("value", ["text", 3, None, Point(1)])
def test_only_a_collection_can_be_split(value):
    with pytest.raises(BadInput, match="list"):
        split(encode(value))
