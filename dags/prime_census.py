"""Dynamic mapping: one task for each slice of a range, however many slices a run needs.

orchestrator run dags/prime_census.py --conf '{"below": 5000000}'
"""

from datetime import datetime
from math import isqrt

from airflow.sdk import DAG, Param, task

SLICE = 250_000


@task
def cut_into_slices(params=None):
    below = params["below"]
    return [{"low": low, "high": min(low + SLICE, below)} for low in range(2, below, SLICE)]


@task
def count_primes(low, high):
    """Sieves the numbers from `low` up to, but without, `high`."""
    is_prime = bytearray([1]) * (high - low)
    for factor in range(2, isqrt(high) + 1):
        first = max(factor * factor, low + -low % factor)
        is_prime[first - low :: factor] = bytes(len(range(first, high, factor)))
    return sum(is_prime)


@task
def add_up(counts):
    return sum(counts)


with DAG(
    "prime_census",
    description="Counts the primes below a bound, in parallel",
    schedule=None,
    start_date=datetime(2025, 1, 1),
    params={"below": Param(1_000_000, type="integer", minimum=3, maximum=100_000_000)},
    tags=["example"],
):
    add_up(count_primes.expand_kwargs(cut_into_slices()))
