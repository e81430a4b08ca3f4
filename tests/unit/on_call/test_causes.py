import random
import string
import uuid
from datetime import UTC, datetime, timedelta
from itertools import combinations
from typing import NamedTuple

import pytest

from orchestrator.core.limits import REASON_CHARS
from orchestrator.core.reporting.causes import by_cause, fingerprint, pattern_of, with_fingerprint
from orchestrator.core.wording import shortened


class Failure(NamedTuple):
    reason: str
    dag_id: str = "etl"
    run_id: str = "nightly"
    task_id: str = "load"


TEMPLATES = [
    "ConnectionError: shop.example refused order {number} at {time}",
    "ConnectionError: crm.example refused order {number} at {time}",
    "TimeoutError: shop.example refused order {number} at {time}",
    "ConnectionError: shop.example gave no answer in {length} (request {id})",
    "ConnectionError: HTTPConnectionPool(host='shop', port={number}): <Connection at {address}>",
    "OperationalError: no connection to {ip}:{number}",
    "FileNotFoundError: [Errno 2] No such file or directory: '/data/orders/{time}/{id}.csv'",
    "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/{temporary}/orders.csv'",
    "ValueError: found {rows} with a balance of {signed}, namely {numbers}",
    "RuntimeError: job_{id} of shard{number} ended after {length}",
    "RuntimeError: the query returned {rows} for scheduled__{time}",
    "RuntimeError: Request ID: {letters} was throttled",
    "KeyError: {number}",
    "KeyError: 'amount'",
    "KeyError: 'currency'",
    "HTTPError: 404 for https://shop.example/orders/{number}?page={number}",
    "HTTPError: 503 for https://shop.example/orders/{number}?page={number}",
    "RuntimeError: HTTP 401 from the shop, at {time}",
    "RuntimeError: HTTP 500 from the shop, at {time}",
    "RuntimeError: the shop answered 429",
    "RuntimeError: the shop answered 502",
    "CalledProcessError: Command 'load {number}' returned non-zero exit status 1.",
    "CalledProcessError: Command 'load {number}' returned non-zero exit status 127.",
    "The Bash command ended with exit code 1.",
    "The Bash command ended with exit code 2.",
    "Http404: no page",
    "Http410: no page",
    "ConnectionError: HTTPSConnectionPool(host='shop'): Max retries exceeded with url: /{letters}",
    "ConnectionError: HTTPSConnectionPool(host='crm'): Max retries exceeded with url: /{letters}",
    'ReadTimeoutError: Read timeout on endpoint URL: "https://lake.example/{letters}.csv"',
    "HTTPError: 502 Server Error: Bad Gateway for url: https://shop.example/{letters}?a={letters}",
    "HTTPError: 502 Server Error: Bad Gateway for url: https://crm.example/{letters}",
    "HTTPError: 404 Client Error: Not Found for url: https://shop.example/orders",
    "HTTPError: 404 Client Error: Not Found for url: https://shop.example/stock",
    "UniqueViolation: duplicate key DETAIL: Key (email)=({letters}@x.example) already exists.",
    "UniqueViolation: duplicate key DETAIL: Key (login)=({letters}) already exists.",
    "NotNullViolation: null in column city DETAIL: Failing row contains (7, {letters}, null).",
    "IntegrityError: (1062, Duplicate entry '{letters}' for key 'email')",
    "IntegrityError: (1062, Duplicate entry '{letters}' for key 'login')",
    "ValueError: Duplicate entry in orders",
    "ValueError: Duplicate entry in stock",
    "DataError: too long [SQL: INSERT INTO users] [parameters: ('{letters}',)]",
    "Pod load-orders-{suffix} returned a failure.",
    "Pod load-stock-{suffix} returned a failure.",
    "The Bash command ended with exit code 1. Its last line: ValueError: {rows} too many",
]


class Varying(dict):
    def __init__(self, dice):
        self.dice = dice

    def __missing__(self, kind):
        dice = self.dice
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=dice.randrange(10**8))
        count = dice.choice([1, 2, 404, 503, dice.randrange(10**7)])
        unique = uuid.UUID(int=dice.getrandbits(128))
        spellings = {
            "number": [count],
            "signed": [count, -count, f"{count:,}", count / 7, -count / 3e12],
            "rows": [f"{count} row{'s' * (count != 1)}"],
            "numbers": [[dice.randrange(999) for _ in range(dice.randint(1, 4))]],
            "length": [f"{count}ms", f"{count / 9:.1f} s", f"{count} seconds", timedelta(0, count)],
            "time": [
                *(moment, moment.isoformat(), moment.replace(microsecond=7).isoformat()),
                *(moment.date(), moment.ctime(), moment.timestamp(), f"{moment:%Y%m%dT%H%M%SZ}"),
                *(f"{moment:%a, %d %b %Y %H:%M:%S GMT}", f"{moment:%B %d, %Y %I:%M %p}"),
            ],
            "id": [unique, unique.hex, unique.hex[:8], str(unique).upper(), f"A{count}"],
            "address": [hex(dice.getrandbits(48))],
            "ip": [".".join(str(dice.randrange(256)) for _ in range(4))],
            "temporary": ["tmp" + "".join(dice.choices(string.ascii_lowercase + "0123_", k=8))],
            "suffix": ["".join(dice.choices(string.ascii_lowercase + string.digits, k=8))],
            "letters": ["".join(dice.choices(string.ascii_letters, k=dice.randint(4, 20)))],
        }
        return dice.choice(spellings[kind])


@pytest.mark.parametrize("seed", range(10))
def test_ids_numbers_and_times_split_no_group_and_different_errors_share_none(seed):
    varying = Varying(random.Random(seed))
    patterns = [{pattern_of(each.format_map(varying)) for _ in range(30)} for each in TEMPLATES]
    assert [each for each in patterns if len(each) > 1] == []
    assert [a for a, b in combinations(patterns, 2) if a == b] == []


def test_long_messages_are_alike_wherever_they_were_cut():
    query = "SELECT amount FROM sales; " * 100
    reasons = (f"DataError: row {number} of {query}" for number in (1, 12345))
    assert len({pattern_of(shortened(each, REASON_CHARS)) for each in reasons}) == 1


def test_the_largest_group_comes_first_and_each_keeps_its_order():
    failures = [Failure(text) for text in ("rare", "row 3 is bad", "other", "row 1 is bad")]
    assert by_cause(failures) == [failures[1::2], [failures[0]], [failures[2]]]


def test_a_message_may_name_its_own_dag_run_and_task():
    def group_of(template):
        names = [("sales_eu", "first_try", "load"), ("stock_us", "again_now", "copy")]
        return by_cause(Failure(template.format(*each), *each) for each in names)

    for template in ("{0} has no source", "no source for {1}", "<TaskInstance: {0}.{2} {1}> broke"):
        assert len(group_of(template)) == 1, template
    assert len(group_of("the table {2} is missing")) == 2


def test_a_dag_that_is_named_after_a_source_stays_with_the_others_that_miss_it():
    failures = [
        Failure(f"{source} is down", dag_id)
        for source, dag_id in (("shop_db", "shop_db"), ("shop_db", "sales"), ("crm_db", "crm_db"))
    ]
    assert by_cause(failures) == [failures[:2], failures[2:]]
    assert with_fingerprint(failures[::2], fingerprint(failures[:2])) == failures[:1]


def test_a_group_is_found_again_when_its_first_task_is_mended():
    group = [Failure(f"no config for {dag_id}", dag_id) for dag_id in ("sales_eu", "stock_us")]
    assert with_fingerprint([Failure("other"), group[1]], fingerprint(group)) == group[1:]
