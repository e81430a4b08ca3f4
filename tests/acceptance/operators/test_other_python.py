import re
import zipfile

import pytest

WHEEL = {
    "tiny.py": "NAME = 'tiny'",
    "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.0.dist-info/RECORD": "",
}


@pytest.fixture(scope="module")
def run(run_file, tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    with zipfile.ZipFile(wheels / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    return run_file("other_python_tasks", env={"WHEELS": wheels, "UV_CACHE_DIR": wheels / "uv"})


@pytest.fixture
def tasks(run):
    return run[0]


def test_arguments_and_context_reach_a_python_that_lacks_our_packages(tasks):
    assert tasks["isolated"]["return_value"] == {
        "sees_us": False,
        "values": ["1.5", 3, 2, "other_python_tasks", "from the folder", "a\nb"],
        "date": ["datetime", "2024-03-05T00:00:00+00:00"],
    }


def test_the_workers_packages_are_shared_by_default(tasks):
    assert tasks["shares_packages"]["return_value"] == "2024-03-06"


def test_requirements_are_installed_once_into_a_cache(run):
    tasks, log = run
    name, prefix = tasks["cached"]["return_value"]
    assert tasks["cached_too"]["return_value"] == [name, prefix]
    assert (name, log.count("+ tiny==1.0")) == ("tiny", 1)


def test_the_function_runs_as_if_it_stood_at_the_top_of_a_script(tasks):
    assert tasks["like_a_script"]["return_value"] == [[1, 2], True]


def test_the_environment_can_be_replaced(tasks):
    assert tasks["environment"]["return_value"] == ["1", None]


def test_an_exception_shows_its_line_in_the_dags_file(run):
    tasks, log = run
    assert "KeyError: 'no such thing'" in tasks["raises"]["reason"]
    assert re.search(r'tasks.py", line \d+, in raises\n.*raise KeyError\("no such thing"\)', log)


def test_a_missing_python_or_package_fails_with_its_cause(tasks):
    assert "/no/such/python" in tasks["no_python"]["reason"]
    assert "virtual environment" in tasks["no_package"]["reason"]


def test_exit_codes_and_branches_skip(tasks):
    skipped = {name for name, task in tasks.items() if task["state"] == "skipped"}
    assert skipped == {"skips", "right", "unchosen"}
