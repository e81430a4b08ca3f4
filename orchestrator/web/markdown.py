"""Renders the Markdown that users write, so that it runs nothing and fetches nothing."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from inspect import cleandoc
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LONGEST = 100_000
_SCHEME = re.compile(r"([^/?#]*):")
# As on GitHub, it ends before a sentence's punctuation, and before a bracket that it did not open.
_BARE_URL = re.compile(r"""\b(https?://(?:[^\s<>()]|\([^\s<>()]*\))+)(?<![.,:;!?'"])""")


@lru_cache(maxsize=256)
def render(text: str) -> Markup:
    """HTML in it stays text, and an image becomes a link. Past a limit, the rest is plain text."""
    parser, rest = _parser(), text[_LONGEST:]
    is_indented = text.lstrip("\n").startswith(" ")  # as in a string of Python's
    tokens = parser.parse(cleandoc(f"\n{text[:_LONGEST]}") if is_indented else text[:_LONGEST])
    _fit_to_page(tokens)
    html = Markup(parser.renderer.render(tokens, parser.options, {}))
    return html + Markup("<pre>{}</pre>").format(rest) if rest else html


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            scheme = _SCHEME.match(url)
            return scheme is None or scheme[1].lower() in ("http", "https", "mailto")

    parser = Parser("js-default")
    parser.add_render_rule("image", lambda _, tokens, at, *__: _as_link(tokens[at]))
    parser.add_render_rule("text", lambda _, tokens, at, *__: _with_links(tokens[at]))
    return parser


def _with_links(text: "Token") -> str:
    parts = [text.content] if text.meta.get("in_link") else _BARE_URL.split(text.content)
    link = Markup('<a href="{0}">{0}</a>')
    return str(Markup().join(link.format(p) if at % 2 else p for at, p in enumerate(parts)))


def _as_link(image: "Token") -> str:
    address = image.attrs["src"]
    if image.meta.get("in_link"):  # such as a badge
        return str(Markup.escape(image.content or address))
    return str(Markup('<a href="{}">{}</a>').format(address, image.content or address))


def _fit_to_page(tokens: Sequence["Token"]) -> None:
    links = 0
    for token in tokens:
        links += {"link_open": 1, "link_close": -1}.get(token.type, 0)
        token.meta["in_link"] = links > 0
        if token.type.startswith("heading_"):  # below the page's own
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        if style := token.attrs.pop("style", None):  # which the pages' policy forbids
            token.attrs["class"] = str(style).removeprefix("text-align:")
        _fit_to_page(token.children or ())
