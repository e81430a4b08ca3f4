"""A log reads the same from any place and in either direction, and no call reads all of it."""

import random

import pytest

from orchestrator.core.limits import MB
from orchestrator.core.reporting.log_blocks import BLOCK_BYTES, Level
from orchestrator.core.reporting.log_text import LogText

AT = "[2024-03-05 02:10:00]"
TRACEBACK = 'Traceback (most recent call last):\n  File "etl.py", line 3, in load\n    run()\n'
FAILURE = f"{AT} ERROR - The task failed.\n{TRACEBACK}ValueError: boom\n"
GROUP = (
    "\nThe above exception was the direct cause of the following exception:\n\n"
    '  + Exception Group Traceback (most recent call last):\n  |   File "etl.py", line 5\n'
    "  | ExceptionGroup: both (2 sub-exceptions)\n"
)
NOISE = "one more line\n" * 50_000


def log_of(text, **options):
    data = text.encode()
    return LogText(lambda start, end: data[start:end], len(data), **options)


def text_of(lines):
    return "".join(piece.text for line in lines for piece in line.pieces)


def forwards(log):
    lines = (page := log.after(0)).lines
    while page.has_later:
        lines += (page := log.after(page.end)).lines
    return lines


def backwards(log):
    lines = (page := log.before(log.size)).lines
    while page.start:
        lines = (page := log.before(page.start)).lines + lines
    return lines


def random_log(seed):
    rng = random.Random(seed)
    kinds = (
        lambda: "",
        lambda: "plain needle " * rng.randrange(9),
        lambda: f"{AT} {rng.choice(['DEBUG', 'INFO', 'WARNING'])} - Nädel\n  goes on",
        lambda: f"{TRACEBACK}KeyError: 'NEEDLE'",
        lambda: "é😀Needle" * rng.choice([1, 170, 171, 341, 342, 700]),
    )
    lines = [rng.choice(kinds)() for _ in range(150)]
    lines.insert(rng.randrange(150), ("😀" * 99 + "needle") * 1500)
    return "\n".join(lines) + rng.choice(["", "\n"])


@pytest.mark.parametrize("seed", range(3))
def test_paging_in_either_direction_gives_each_line_once(seed):
    text = random_log(seed)
    lines = forwards(log_of(text, search="needle"))
    assert text_of(lines) == text
    assert max(line.end - line.start for line in lines) <= 4100
    assert backwards(log_of(text, search="needle")) == lines
    for least in (Level.INFO, Level.WARNING, Level.ERROR):
        log = log_of(text, search="needle", least=least)
        assert forwards(log) == backwards(log) == [line for line in lines if line.level >= least]


@pytest.mark.parametrize("seed", range(3))
def test_each_match_is_counted_once_and_can_be_gone_to(seed):
    text = random_log(seed)
    log, data = log_of(text, search="NEEDLE"), text.encode()
    counts = log.count(0).counts
    assert sum(counts) == text.lower().count("needle")
    for block, count in enumerate(counts):
        for position in {0, count - 1} if count else ():
            at = log.match(block, position)
            assert data[at : at + 6].lower() == b"needle"
            assert at in {piece.match for line in log.around(at).lines for piece in line.pieces}
        assert log.match(block, count) is None


@pytest.mark.parametrize(
    ("text", "search", "count"),
    [
        ("x" * (BLOCK_BYTES - 3) + "needle" + "x" * 9000, "needle", 1),
        ("ÄRGER and ärger", "Ärger", 2),
        ("a.c abc (a", "a.c", 1),
        ("\x1b[31mERROR\x1b[0m: disk", "error: disk", 1),
        ("\x1b[31mred\x1b[0m", "31", 0),
        ("", "any", 0),
    ],
    ids=range(6),
)
def test_a_search_is_for_the_text_that_is_shown(text, search, count):
    assert sum(log_of(text, search=search).count(0).counts) == count


def test_a_level_covers_its_record_and_not_what_is_printed_after_it():
    chained = (
        f"\nDuring handling of the above exception, another exception occurred:\n\n{TRACEBACK}"
    )
    parts = [
        (f"{AT} DEBUG - detail\n", Level.DEBUG),
        (f"{AT} INFO - ERROR is only a word here\nno ERROR\n", Level.INFO),
        (f"{AT} WARNING - slow\n  and why\n24/03/05 02:10:00 WARN Spark\n", Level.WARNING),
        ("printed\n", Level.INFO),
        (f"ERROR:root:own\n{FAILURE}{chained}OSError: two\nlines\n", Level.ERROR),
        ("a callback prints\n", Level.INFO),
    ]
    log = log_of("".join(text for text, _ in parts), reason="OSError: two lines")
    levels = [level for text, level in parts for _ in text.splitlines()]
    assert [line.level for line in forwards(log)] == levels


@pytest.mark.parametrize(
    ("text", "reason", "line"),
    [
        (NOISE + FAILURE + NOISE, "ValueError: boom", "ValueError: boom"),
        (f"{FAILURE}{AT} ERROR - A callback failed\n{TRACEBACK}KeyError\n", "", "ValueError: boom"),
        ("x" * MB + FAILURE.replace("boom", "y" * MB), "", "ValueError: yyy"),
        (f"{TRACEBACK}KeyError\n{NOISE}--- it was killed ---\n", "it was killed", "--- it was"),
        (f"{NOISE}FATAL: no space\n{NOISE}", "its worker was lost", "FATAL: no space"),
        (FAILURE + GROUP, "", "  | ExceptionGroup: both"),
    ],
    ids=range(6),
)
def test_the_failure_is_what_ended_the_try(text, reason, line):
    assert text[log_of(text, reason=reason).failure() :].startswith(line)


def test_a_line_that_is_still_being_written_is_read_again():
    assert log_of("done\nhalf").after(0).end == len("done\n")
    assert text_of(log_of("done\nhalf a line\n").after(5).lines) == "half a line\n"


def test_no_call_reads_much_of_a_huge_log():
    line, reads = b"x" * 1023 + b"\n", []

    def read(start, end):
        reads.append(end - start)
        return (line * ((end - start) // 1024 + 2))[start % 1024 :][: end - start]

    log = LogText(read, 1024 * MB, least=Level.ERROR, search="needle")
    for call in (log.failure, lambda: log.count(0), lambda: log.before(log.size)):
        reads.clear()
        call()
        assert max(reads) < 5 * MB and sum(reads) < 40 * MB
    assert log.after(0).has_later and log.count(0).has_later
