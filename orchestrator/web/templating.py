"""The templates, in which every value is escaped."""

import jinja2

from orchestrator.core.spec.sizes import format_size
from orchestrator.core.states import most_urgent
from orchestrator.web import formatting

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("orchestrator.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    moment=formatting.moment,
    span=formatting.span,
    size=format_size,
    words=formatting.in_words,
    counted=formatting.counts_in_words,
    with_code=formatting.with_code,
)
templates.globals.update(
    SIGNS=formatting.SIGNS,
    path=formatting.path,
    between=formatting.seconds_between,
    leading=most_urgent,
)
