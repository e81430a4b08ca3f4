"""Markdown stays harmless, and any schema gets a field."""

import re

import pytest

from orchestrator.core.spec.dag import ParamSpec
from orchestrator.web import markdown
from orchestrator.web.pages.param_form import fields_for


@pytest.mark.parametrize(
    "text",
    [
        "[a](javascript:alert(1))",
        "[a](JaVa&#83;cript:alert(1))",
        "<javascript:alert(1)>",
        "[a]: data:text/html,x\n\n[a]",
        "![a](data:image/png;base64,AA)",
        "[a](ms-word:ofe|u|x)",
        "<a href='x' onclick='y'>a</a><iframe src=x>",
    ],
)
def test_markdown_makes_no_element_of_what_could_run(text):
    assert set(re.findall(r"<(\w+)", markdown.render(text))) == {"p"}


def test_an_image_is_a_link_unless_it_is_in_one():
    assert '<a href="/b.png">&lt;b&gt;</a>' in markdown.render("![<b>](/b.png)")
    assert '<a href="/c">b</a>' in markdown.render("[![b](/b.png)](/c)")


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://a.example/b?c=1&d=2.", ["https://a.example/b?c=1&amp;d=2"]),
        ("(or http://a.example/b_(c)), then", ["http://a.example/b_(c)"]),
        ('https://a.example/"onclick="x', ["https://a.example/&#34;onclick=&#34;x"]),
        ("[https://a.example](/b) `https://a.example` https://", ["/b"]),
    ],
)
def test_a_bare_url_is_a_link(text, links):
    assert re.findall(r'<a href="([^"]*)">', markdown.render(text)) == links


def test_an_indented_text_is_no_code_block_and_a_huge_one_ends_as_text():
    assert markdown.render("\n    # Title\n    *a*\n") == "<h3>Title</h3>\n<p><em>a</em></p>\n"
    assert markdown.render("a" * 100_000 + "<b>").endswith("<pre>&lt;b&gt;</pre>")


@pytest.mark.parametrize(
    ("default", "schema", "kind", "required"),
    [
        (None, {}, "mixed", False),
        (None, {"type": "string"}, "string", True),
        (None, {"type": ["null", "boolean"]}, "choice", False),
        (None, {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "integer", False),
        (None, {"enum": ["a", None]}, "choice", False),
        ([], {"type": "array", "items": {"enum": [1, 2]}}, "choices", False),
        ([], {"type": "array", "examples": [["a", "b"]]}, "lines", False),
        ([1], {"type": "array"}, "json", True),
        ("a", {"type": "string", "format": "password"}, "password", False),
        (
            1,
            {"type": 5, "enum": "a", "examples": 1, "values_display": [], "items": 2},
            "number",
            True,
        ),
    ],
)
def test_a_param_gets_the_field_that_suits_its_schema(default, schema, kind, required):
    (field,) = fields_for({"p": ParamSpec(True, default, schema)})
    assert (field.kind, field.required) == (kind, required)
