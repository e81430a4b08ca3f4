"""LocalFilesystemBackend reads files as people save them, or says what is wrong with them."""

import pytest

from orchestrator.authoring.config.local_secrets import LocalFilesystemBackend
from orchestrator.authoring.exceptions import AirflowException


def variable_in(file, content):
    file.write_bytes(content)
    return LocalFilesystemBackend(str(file)).get_variable("city")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("v.json", '{"city": "Zürich"}'.encode("utf-8-sig")),
        ("v.json", '{"city": "Zürich"}'.encode("utf-16")),
        ("v.YML", "---\r\ncity: Zürich\r\n".encode()),
        (".env", "# a note\r\n  \r\ncity=Zürich\r\n".encode("utf-8-sig")),
        ("v.env", "export city=Zürich".encode()),
        ("v.env", "city = Zürich\n".encode()),
    ],
)
def test_the_usual_ways_of_saving_a_file_give_the_same_value(tmp_path, name, content):
    assert variable_in(tmp_path / name, content) == "Zürich"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.env", b"city=hidden\ncity=other", "line 2: city already has another value"),
        ("v.env", b"city hidden", "line 1: expected NAME=VALUE"),
        ("v.yaml", b"city: [hidden", "not valid YAML at line 1"),
        ("v.json", '{"city": "hidden ü"}'.encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_not_quoted(tmp_path, name, content, cause):
    with pytest.raises(AirflowException, match=cause) as raised:
        variable_in(tmp_path / name, content)
    assert name in str(raised.value) and "hidden" not in str(raised.value)


@pytest.mark.parametrize("value", ['"Bern"', "Bern  # checked", "Bern "])
def test_what_a_shell_would_strip_is_kept_as_in_airflow_with_a_warning(tmp_path, caplog, value):
    assert variable_in(tmp_path / "v.env", f"city={value}".encode()) == value
    assert "'city' includes its quotes" in caplog.text and "Bern" not in caplog.text


def test_a_connection_in_yaml_has_its_text_as_written(tmp_path):
    (file := tmp_path / "c.yaml").write_text(
        "shop: {login: no, password: 012345, schema: null, port: 1, extra: {retries: 2}}"
    )
    shop = LocalFilesystemBackend(connections_file_path=str(file)).get_connection("shop")
    assert (shop.login, shop.password, shop.schema) == ("no", "012345", None)
    assert shop.extra_dejson == {"retries": 2}
