"""No template or script leads outside the path under which a proxy may serve us."""

import re

import pytest
from support.command import CHECKOUT

WEB = CHECKOUT / "orchestrator" / "web"
# A link starts at the root, or stays on its page. Flower's and an operator's are whole URLs.
BAD_LINK = re.compile(
    r"""\b(href|src|action|formaction)="""
    r"""(?!"(\{\{ root \}\}|[#?]|data:|\{\{ (flower|extra_link) \}\}"))\S*"""
)
# Only server.js, which adds the root, may ask for or go to an address.
BAD_SCRIPT = re.compile(
    r"\bfetch\(|\bwindow\.open\(|XMLHttpRequest|EventSource|WebSocket|sendBeacon"
    r"|\blocation(\.(assign|replace|href)| =)|\b(href|src|action)( =|:) [\"'`]/"
    r"|\b(from|import) ?\(?[\"'`]/|path=/"
)
BAD_STYLE = re.compile(r"""(url\(|@import )["']?/""")


@pytest.mark.parametrize(
    "files, bad, example",
    [
        ("templates/*", BAD_LINK, '<a href="{{ subject.url }}/grid">'),
        ("static/*.js", BAD_SCRIPT, 'location.assign("/login")'),
        ("static/*.css", BAD_STYLE, "background: url(/static/a.png)"),
    ],
)
def test_no_address_starts_at_the_root_of_the_host(files, bad, example):
    assert bad.search(example)
    texts = {file.name: file.read_text() for file in WEB.glob(files) if file.name != "server.js"}
    assert texts
    assert [(name, hit[0]) for name, text in texts.items() for hit in bad.finditer(text)] == []
