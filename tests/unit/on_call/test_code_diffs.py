"""The lines of a diff, and which files of settings are withheld."""

import random

import pytest

from orchestrator.core.connections.secret_files import holds_secret, masked, sets_secret
from orchestrator.core.reporting.line_diff import diff, lines_of


def patched(old, lines):
    removed = {line.old for line in lines if line.kind == "removed"}
    new = [text for number, text in enumerate(old, 1) if number not in removed]
    for line in lines:
        if line.kind == "added":
            new.insert(line.new - 1, line.text)
    return new


@pytest.mark.parametrize("seed", range(50))
def test_a_diff_turns_the_old_text_into_the_new(seed):
    dice = random.Random(seed)
    old = dice.choices("abcdefgh", k=dice.randrange(60))
    new = list(old)
    for _ in range(dice.randrange(4)):
        at = dice.randrange(len(new) + 1)
        new[at : at + dice.randrange(3)] = dice.choices("axy", k=dice.randrange(3))
    lines = list(diff(old, new))
    assert patched(old, lines) == new
    assert bool(lines) == (old != new)
    assert all(old[s.old - 1] == new[s.new - 1] == s.text for s in lines if s.kind == "same")


def test_one_change_in_a_long_file_is_one_change():
    old = [str(number % 7) for number in range(100_000)]
    new = [*old[:50_000], "new", *old[50_001:]]
    kinds = [line.kind for line in diff(old, new)]
    assert kinds == [*["same"] * 3, "removed", "added", *["same"] * 3]


def test_lines_are_numbered_as_python_numbers_them():
    assert lines_of("a\fb\r\nc\rd\n") == ["a\fb", "c", "d"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"db": {"password":\n  "hunter2"}}'),
        ("a.yaml", "api-key: abc123"),
        ("a.yaml", "private_key: |\n  abc"),
        ("a.toml", 'url = "postgres://ann:pw@db/x"'),
        ("a.xml", "<password>abc</password>"),
        ("a.txt", "-----BEGIN RSA PRIVATE KEY-----"),
        ("config/credentials", "abc"),
        (".pgpass", "db:5432:x:ann:pw"),
    ],
)
def test_a_file_with_a_secret_is_recognised(name, text):
    assert holds_secret(name, text)


@pytest.mark.parametrize(
    "text",
    [
        "rows: 10\nurl: https://example.com:8080/a",
        "password: ${DB_PASSWORD}",
        'token: "{{ var.value.token }}"',
        "secret_name: orders\nmax_tokens: 100",
        '{"password": null, "token": ""}',
    ],
)
def test_settings_that_only_speak_of_a_secret_are_shown(text):
    assert not holds_secret("settings.yaml", text)


@pytest.mark.parametrize(
    "line",
    [
        "export PGPASSWORD={{ conn.shop.password }}",
        'TOKEN=$(cat token.txt) PGPASSWORD="$DB_PASSWORD" psql',
        "psql postgres://ann:${PW}@db/x?password=$1",
    ],
)
def test_a_script_keeps_its_references_to_secrets(line):
    assert masked(line) == line and not sets_secret(line)


def test_a_secret_that_no_mask_finds_in_a_script_is_recognised():
    assert masked("PGPASSWORD=$3cret! psql") == "PGPASSWORD=*** psql"
    assert masked("PGPASSWORD=${PW:-hunter2} psql") == "PGPASSWORD=*** psql"
    assert not sets_secret(masked("PGPASSWORD=hunter2 psql"))
    for line in ("DB_PASS=abc", 'val password = "abc"', 'curl -H "Authorization: Bearer abc"'):
        assert sets_secret(masked(line))
