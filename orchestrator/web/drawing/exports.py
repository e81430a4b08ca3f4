"""A DAG as a file for other programs. Names and labels stay text in each format."""

import re
from collections.abc import Iterator

from orchestrator.web.drawing.folding import Folded, Item
from orchestrator.web.drawing.layout import lay_out
from orchestrator.web.templating import templates


def as_svg(folded: Folded) -> str:
    return templates.get_template("export.svg").render(folded=folded, layout=lay_out(folded))


def as_dot(folded: Folded) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", " ") + '"'

    def declare(item: Item) -> Iterator[str]:
        indent = "  " * (item.depth + 1)
        if not item.is_open:
            yield f"{indent}{quoted(item.id)} [label={quoted(item.label)}];"
            return
        yield f"{indent}subgraph {quoted(f'cluster_{item.id}')} {{"
        yield f"{indent}  label={quoted(item.label)};"
        yield from (line for inner in item.inside for line in declare(inner))
        yield f"{indent}}}"

    lines = ["digraph {", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    lines += (line for item in folded.top for line in declare(item))
    for source, target, text in folded.links:
        label = f" [label={quoted(text)}]" if text else ""
        lines.append(f"  {quoted(source)} -> {quoted(target)}{label};")
    return "\n".join([*lines, "}", ""])


def as_mermaid(folded: Folded) -> str:
    # Numbered, since an id such as `end` is a keyword there.
    names = {item.id: f"n{number}" for number, item in enumerate(folded.items())}

    def quoted(text: str) -> str:
        return '"' + re.sub(r"[^\w .,:-]", lambda found: f"#{ord(found[0])};", text) + '"'

    def declare(item: Item) -> Iterator[str]:
        indent = "  " * (item.depth + 1)
        yield f"{indent}{'subgraph ' * item.is_open}{names[item.id]}[{quoted(item.label)}]"
        if item.is_open:
            yield from (line for inner in item.inside for line in declare(inner))
            yield f"{indent}end"

    lines = ["flowchart LR", *(line for item in folded.top for line in declare(item))]
    for source, target, text in folded.links:
        label = f"|{quoted(text)}|" if text else ""
        lines.append(f"  {names[source]} -->{label} {names[target]}")
    return "\n".join([*lines, ""])
