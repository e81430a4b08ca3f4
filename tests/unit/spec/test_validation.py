from datetime import UTC, datetime

import pytest

from orchestrator.core.errors import BadInput, TooLarge
from orchestrator.core.runs.retries import retry_delay
from orchestrator.core.spec.dag import RetryPolicy
from orchestrator.core.validation import (
    check_key,
    check_run_id,
    conf_text,
    parse_conf,
    parse_moment,
)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05",
        " 2024-3-5 ",
        "2024/03/05",
        "20240305",
        "2024-03-05t00:00:00z",
        "2024-03-05 01:00+01:00",
    ],
)
def test_a_date_is_read_however_it_is_spelled_with_the_year_first(text):
    assert parse_moment(text) == datetime(2024, 3, 5, tzinfo=UTC)


@pytest.mark.parametrize("text", ["05/03/2024", "yesterday", "2024-02-30", ""])
def test_an_ambiguous_or_impossible_date_is_refused_with_an_example(text):
    with pytest.raises(BadInput, match="2024-03-05"):
        parse_moment(text)


@pytest.mark.parametrize("run_id", ["", "..", "a/b", "a b", "a\n", "x" * 251, "scheduled__now"])
def test_a_run_id_that_would_confuse_a_url_or_the_schedule_is_refused(run_id):
    with pytest.raises(BadInput):
        check_run_id(run_id)


@pytest.mark.parametrize("depth", [150, 100_000])
def test_conf_that_is_nested_too_deeply_is_refused(depth):
    with pytest.raises(TooLarge, match="nested"):
        conf_text(parse_conf('{"a":' * depth + "1" + "}" * depth))


def test_a_growing_retry_delay_doubles_within_its_cap_and_is_the_same_every_time():
    policy = RetryPolicy(retries=5000, delay=10, backoff=2, max_delay=500)
    delays = [retry_delay(policy, tries, "task") for tries in range(1, 5000)]
    assert all(10 * 2**n <= delay < 20 * 2**n for n, delay in enumerate(delays[:5]))
    assert set(delays[6:]) == {500}
    assert retry_delay(policy, 2, "task") == delays[1] != retry_delay(policy, 2, "other")


@pytest.mark.parametrize("key", [".", "..", "a/../b", "./a"])
def test_a_key_that_no_address_could_name_is_refused(key):
    with pytest.raises(BadInput, match=r"cannot be \. or"):
        check_key("pool's name", key)
    assert check_key("pool's name", key.replace(".", "x."))
