import json
from decimal import Decimal

import pytest
from support.command import CHECKOUT, states

EXAMPLES = CHECKOUT / "dags"


@pytest.fixture
def run_example(orchestrator, tmp_path):
    def run(name, **conf):
        run = orchestrator.run(EXAMPLES / f"{name}.py", "--conf", json.dumps(conf), cwd=tmp_path)
        assert run["state"] == "success"
        assert not list(tmp_path.iterdir())
        results = {name: task.get("return_value") for name, task in run["tasks"].items()}
        return results, states(run)

    return run


def test_the_examples_load_without_a_warning(orchestrator):
    dags = orchestrator("check", EXAMPLES, "--strict", "--json").json["dags"]
    assert set(dags) == {path.stem for path in EXAMPLES.glob("*.py")}


def test_sales_report_adds_up_every_order(run_example):
    results, _ = run_example("sales_report", orders=50)
    prices = {"kettle": Decimal("34.90"), "mug": Decimal("7.50"), "teapot": Decimal("22.00")}
    sales = [order["quantity"] * prices[order["product"]] for order in results["extract"]]
    assert (len(sales), Decimal(results["report"]["revenue"])) == (50, sum(sales))


@pytest.mark.parametrize(
    ("readings", "skipped"), [([1, None, None, 10], "accept"), ([1, 4, 7, 10], "fill_gaps")]
)
def test_meter_readings_joins_after_either_branch(run_example, readings, skipped):
    results, ended = run_example("meter_readings", readings=readings)
    assert (ended[skipped], results["consumption"]) == ("skipped", {"total": 9, "peak": 3})


def test_auction_close_awards_the_lot_at_the_second_bid(run_example):
    results, _ = run_example("auction_close", seconds=0.5)
    bids, award = results["wait_for_bids"], results["award"]
    assert [award["price"], bids[award["winner"]]] == sorted(bids.values())[-2:]


def test_compression_trial_picks_the_highest_ratio(run_example):
    results, _ = run_example("compression_trial")
    ratios = {name: results[f"trials.{name}.verify"]["ratio"] for name in ("bz2", "gzip", "lzma")}
    assert ratios[results["pick_best"]] == max(ratios.values()) > 1


def test_word_counts_weighs_the_title_and_runs_none_of_the_text(run_example):
    results, _ = run_example("word_counts", title="Tea", body="two; two $(false)")
    assert results["rank"] == ["tea", "two", "false"]


def test_prime_census_counts_the_primes_below_a_million(run_example):
    results, _ = run_example("prime_census")
    assert (results["add_up"], "count_primes[3]" in results) == (78_498, True)


def test_every_example_succeeds_on_a_cluster(cluster):
    cluster.submit(EXAMPLES)
    runs = [cluster.trigger(path.stem) for path in EXAMPLES.glob("*.py")]
    assert [run.wait()["state"] for run in runs] == ["success"] * 6
