"""The templates, in which every value is escaped."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import jinja2
from jinja2.runtime import Context

from orchestrator.core.spec.sizes import format_size
from orchestrator.core.states import most_urgent
from orchestrator.core.wording import number_of
from orchestrator.web import formatting, markdown


def _in_readers_zone(write: Callable[[Any, tzinfo], str]) -> Callable[[Context, Any], str]:
    return jinja2.pass_context(lambda context, value: write(value, context["zone"]))


def _sentence(text: str, zone: tzinfo) -> str:
    return formatting.with_code(formatting.with_local_times(text, zone))


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("orchestrator.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    moment=_in_readers_zone(formatting.moment),
    clock=_in_readers_zone(formatting.clock),
    breakable=formatting.breakable,
    markdown=markdown.render,
    span=formatting.span,
    size=format_size,
    words=formatting.in_words,
    of=number_of,
    counted=formatting.counts_in_words,
    with_code=_in_readers_zone(_sentence),
)
templates.globals.update(
    SIGNS=formatting.SIGNS,
    SPANS=formatting.SPANS,
    path=formatting.path,
    between=formatting.seconds_between,
    leading=most_urgent,
)
