import random
import re

import click
from markdown_it import MarkdownIt

from orchestrator.cli.output.documents import (
    Block,
    Document,
    Item,
    Name,
    Section,
    as_markdown,
    as_text,
)

PIECES = [
    "`",
    "```",
    "~~~",
    "<b>",
    "@team",
    "|",
    "\n",
    "\r",
    "\x1b[2J",
    "\u202e",
    "[a](b)",
    " ",
    "#",
]


def random_text(rng):
    return "USER" + "".join(rng.choices(PIECES, k=rng.randint(0, 6))) + rng.choice(["", "USER"])


def test_what_users_wrote_stays_inside_code():
    rng, parser = random.Random(1), MarkdownIt()
    for _ in range(200):
        lines = [rng.choice(PIECES), random_text(rng)]
        item = Item(["Task ", Name(random_text(rng)), " changed"], [Block(lines, is_diff=True)])
        sections = [Section([Name(random_text(rng))], [item, Item(["Last"])])]
        document = Document(["Preview of ", Name(random_text(rng))], [], sections)
        blocks = parser.parse(as_markdown(document, 60_000))
        inline = [token for block in blocks for token in block.children or ()]
        assert {token.type for token in inline} == {"text", "code_inline"}
        said = "".join(token.content for token in inline if token.type == "text")
        assert said == "Preview of Task  changedLast"
        assert not re.search("[\x1b\r\u202e]", click.unstyle(as_text(document)))


def test_markdown_that_is_too_long_loses_its_details_first_and_says_so():
    diff = Item(["Its SQL:"], [Block(["+é" * 40] * 50, is_diff=True)], is_detail=True)
    sections = [Section([Name(f"dag{n}")], [Item(["Tasks added"]), diff]) for n in range(100)]
    text = as_markdown(Document(["Preview"], [], sections), 20_000)
    assert len(text.encode()) <= 20_000
    assert text.count("Tasks added") == 100
    assert text.count("Its SQL") == 2
    assert "98 more items do not fit" in text
