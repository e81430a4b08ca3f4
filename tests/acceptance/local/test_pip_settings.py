"""Packages come from where pip would take them, though uv installs them."""

import os
import subprocess
import sys

import pytest
from support.certificates import write_certificate
from support.command import CHECKOUT, clean_environment, write
from support.package_index import PASSWORD, PackageIndex, make_wheel
from support.ports import free_port
from uv import find_uv_bin

from orchestrator.config import pip_settings
from orchestrator.core.errors import BadInput, Unreachable
from workers.bundles.environments import Environments

DAG = """
    from airflow.sdk import DAG, task

    def origin():
        import books4tests
        return books4tests.ORIGIN

    with DAG("origins"):
        task(origin, task_id="bundle")()
        own = {"requirements": ["books4tests"], "system_site_packages": False}
        task.virtualenv(origin, task_id="virtualenv", **own)()
"""


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    with PackageIndex(folder / "private") as private, PackageIndex(folder / "mirror") as mirror:
        private.publish("books4tests", "1.0")
        mirror.publish("books4tests", "0.5")
        make_wheel(folder / "wheels", "books4tests", "1.0", origin="folder")
        make_wheel(folder / "foreign" / "books4tests", "books4tests", "1.0", tag="cp27-none-win32")
        (folder / "foreign" / "books4tests" / "index.html").write_text(
            '<a href="books4tests-1.0-cp27-none-win32.whl">wheel</a>'
        )
        yield {
            "foreign": (folder / "foreign").as_uri(),
            "private": private.url,
            "mirror": mirror.url,
            "folder": folder / "wheels",
        }


@pytest.fixture
def installed(tmp_path, monkeypatch, indexes):
    def origin(variables, conf="", requirements="books4tests"):
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        conf_file = write(tmp_path / "pip.conf", conf.format(**indexes))
        for name, value in {"PIP_CONFIG_FILE": str(conf_file), **variables}.items():
            monkeypatch.setenv(name, value.format(**indexes))
        write(tmp_path / "code" / "requirements.txt", requirements.format(**indexes))
        python = Environments(tmp_path / "environments", print).python_for(tmp_path / "code")
        return subprocess.check_output(
            [python, "-c", "import books4tests; print(books4tests.ORIGIN)"]
        )

    return lambda *given: origin(*given).decode().strip()


@pytest.mark.parametrize(
    ("variables", "conf", "requirements", "origin"),
    [
        (
            {"PIP_INDEX_URL": "{foreign}"},
            "[global]\nextra-index-url={private}",
            "books4tests==1.0",
            "private",
        ),
        ({"PIP_INDEX_URL": "{private}"}, "", "--extra-index-url {mirror}\nbooks4tests", "private"),
        ({}, "[global]\nindex-url = {private}", "books4tests", "private"),
        (
            {},
            "[install]\nindex_url = {private}\n[global]\nindex-url={mirror}",
            "books4tests",
            "private",
        ),
        ({"PIP_INDEX_URL": "{mirror}"}, "[global]\nindex-url = {private}", "books4tests", "mirror"),
        ({"PIP_INDEX_URL": "{private}"}, "", "-i {mirror}\nbooks4tests", "mirror"),
        (
            {"PIP_INDEX_URL": "{private}", "UV_DEFAULT_INDEX": "{mirror}"},
            "",
            "books4tests",
            "mirror",
        ),
        (
            {"PIP_INDEX_URL": "{mirror}", "PIP_EXTRA_INDEX_URL": "{private}"},
            "",
            "books4tests",
            "private",
        ),
        (
            {"PIP_INDEX_URL": "{private}", "PIP_EXTRA_INDEX_URL": "{mirror}"},
            "",
            "books4tests",
            "private",
        ),
        (
            {"PIP_NO_INDEX": "1", "PIP_INDEX_URL": "{mirror}", "PIP_FIND_LINKS": "/gone {folder}"},
            "",
            "books4tests",
            "folder",
        ),
    ],
)
def test_which_source_wins(installed, variables, conf, requirements, origin):
    assert installed(variables, conf, requirements) == origin


def test_a_private_index_is_asked_before_the_public_one():
    public, private = "https://pypi.org/simple", "https://packages.example/simple"
    for main, extra in ((public, private), (private, public)):
        given = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": main, "PIP_EXTRA_INDEX_URL": extra}
        environment = pip_settings.for_uv(given).environment
        assert environment["UV_INDEX"].split() == [private, public]
        assert environment["UV_INDEX_STRATEGY"] == "unsafe-first-match"


def test_a_fault_of_the_machine_is_told_from_one_of_the_requirements(installed, indexes):
    away = f"http://builder:{PASSWORD}@127.0.0.1:{free_port()}/"
    for url in (away, indexes["private"].replace(PASSWORD, "expired")):
        with pytest.raises(Unreachable) as raised:
            installed({"PIP_INDEX_URL": url, "PIP_RETRIES": "0"})
        assert PASSWORD not in str(raised.value) and "expired" not in str(raised.value)
    with pytest.raises(OSError, match="pip's settings cannot be read"):
        installed({}, "index-url = {private}")
    with pytest.raises(BadInput, match="books4tests"):
        installed({"PIP_INDEX_URL": "{private}"}, "", "books4tests==7")


@pytest.mark.parametrize("setting", ["PIP_CERT", "PIP_TRUSTED_HOST", None])
def test_an_index_with_a_certificate_of_its_own(installed, tmp_path, setting):
    certificate = write_certificate(tmp_path / "index.pem")
    with PackageIndex(tmp_path / "secure", certificate) as index:
        index.publish("books4tests", "1.0")
        variables = {"PIP_INDEX_URL": index.url, "PIP_RETRIES": "0"}
        if setting is None:
            with pytest.raises(Unreachable, match="certificate"):
                installed(variables)
        else:
            value = str(certificate) if setting == "PIP_CERT" else "127.0.0.1"
            assert installed(variables | {setting: value}) == "secure"


def test_a_bundle_and_a_virtualenv_task_use_the_private_index(orchestrator, tmp_path, indexes):
    write(tmp_path / "requirements.txt", "books4tests")
    env = {"PIP_INDEX_URL": indexes["private"], "PIP_CONFIG_FILE": os.devnull}
    done = orchestrator("run", write(tmp_path / "origins.py", DAG), "--json", env=env)
    assert [task["return_value"] for task in done.json["tasks"].values()] == ["private"] * 2
    assert PASSWORD not in done.text


def test_the_scripts_use_the_private_index(tmp_path, indexes):
    script = f'. {CHECKOUT}/scripts/setup.sh; venv={sys.prefix}; as_pip_would "$@"'
    command = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", tmp_path]
    env = clean_environment(PIP_INDEX_URL=indexes["private"], PIP_CONFIG_FILE=os.devnull)
    subprocess.run(["bash", "-c", script, "-", *command, "books4tests"], env=env, check=True)
    assert "'private'" in (tmp_path / "books4tests.py").read_text()


def test_run_keeps_its_versions_until_it_is_asked_to_upgrade(orchestrator, tmp_path):
    dag = """
        import books4tests
        from airflow.sdk import DAG, task
        with DAG("versions"):
            task(lambda: books4tests.VERSION, task_id="look")()
    """
    file = write(tmp_path / "code" / "versions.py", dag)
    write(file.with_name("requirements.txt"), "books4tests")
    with PackageIndex(tmp_path / "index") as index:
        env, seen = {"PIP_INDEX_URL": index.url, "PIP_CONFIG_FILE": os.devnull}, []
        for version, options in (("1.0", ()), ("2.0", ()), ("2.0", ("--upgrade",))):
            index.publish("books4tests", version)
            seen.append(orchestrator.run(file, *options, env=env)["tasks"]["look"]["return_value"])
    assert seen == ["1.0", "1.0", "2.0"]
