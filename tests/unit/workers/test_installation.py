"""What makes the earlier loads of every file void on a worker."""

import pytest

from workers.bundles import installation


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setattr(installation, "files", lambda package: tmp_path / package)
    monkeypatch.setattr(installation.site, "getsitepackages", list)
    return tmp_path


@pytest.mark.parametrize(
    "file",
    [
        "orchestrator/authoring/dag.py",
        "site/pandas-3.0.dist-info/RECORD",
        "site/airflow_local_settings.py",
        "config/airflow_local_settings.py",
        "plugins/macros/dates.py",
    ],
)
def test_changed_code_counts_at_once_and_again_after_a_restart(machine, file):
    (path := machine / file).parent.mkdir(parents=True)
    path.write_text("old")
    running = installation.Installation()
    before = running.digest()
    path.write_text("new")
    assert len({before, running.digest(), installation.Installation().digest()}) == 3


def test_workers_differ_by_a_setting_but_not_by_their_names(machine, monkeypatch):
    before = installation.Installation().digest()
    monkeypatch.setenv("HOSTNAME", "another")
    monkeypatch.setenv("ORCHESTRATOR_HOME", "/elsewhere")
    assert installation.Installation().digest() == before
    monkeypatch.setenv("AIRFLOW__CORE__DEFAULT_TASK_RETRIES", "3")
    assert installation.Installation().digest() != before
