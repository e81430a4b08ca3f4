import random
from itertools import pairwise
from urllib.parse import quote

from sqlalchemy import URL

from orchestrator.core import limits
from orchestrator.supervision.log_masking import Masker
from orchestrator.supervision.task_log import TaskLog


def test_secrets_are_hidden_however_the_output_is_split():
    for seed in range(500):
        rng = random.Random(seed)
        secrets = ["".join(rng.choices("abc", k=rng.randint(3, 6))) for _ in range(3)]
        text = "".join(rng.choice([*secrets, "a", "b", "c", " "]) for _ in range(30))
        masker = Masker()
        masker.add(secrets)
        cuts = [0, *sorted(rng.choices(range(len(text)), k=12)), None]
        shown = b"".join(masker.feed(text[a:b].encode()) for a, b in pairwise(cuts))
        shown = (shown + masker.rest()).decode()
        assert shown == masker.hide(text), seed
        assert not any(secret in shown for secret in secrets), seed


def test_a_secret_is_hidden_in_a_url_and_in_a_repr_too():
    masker = Masker()
    masker.add(["p@ss\\word"])
    assert masker.hide("db://u:p%40ss%5Cword@h " + repr("p@ss\\word")) == "db://u:***@h '***'"


def test_a_password_is_hidden_as_libraries_write_it_into_a_url():
    for seed in range(200):
        password = "Q" + "".join(random.Random(seed).choices("ab+/= #@:%é", k=12))
        masker = Masker()
        masker.add([password])
        url = URL.create("db", "u", password, "h").render_as_string(hide_password=False)
        assert (masker.hide(url), masker.hide(quote(password))) == ("db://u:***@h", "***"), seed


def test_output_that_begins_no_secret_is_not_held_back():
    masker = Masker()
    masker.add(["hunter2"])
    assert masker.feed(b"half way\n") == b"half way\n"


def test_a_log_past_the_cap_keeps_its_start_and_its_end_and_says_what_is_missing():
    log = TaskLog(Masker())
    for data in (b"first", *[b"x" * limits.MB] * 40, b"last"):
        log.write(data)
    log.close()
    kept = b"".join(log.unstored().values())
    assert kept.startswith(b"first") and kept.endswith(b"last") and b"bytes were left out" in kept
    assert len(kept) < limits.LOG_HEAD_BYTES + limits.LOG_TAIL_BYTES + 200


def test_a_secret_is_hidden_after_it_was_stripped_joined_or_cut():
    key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG\n-----END KEY-----\n"
    masker = Masker()
    masker.add([key, "tok3n-value\n"])
    for text in (
        " ".join(key.split()),
        key.splitlines()[1],
        "tok3n-value",
        "tok3n-va…",
        "tok3n...value",
    ):
        assert set(masker.hide(text)) <= set("*.…"), text
