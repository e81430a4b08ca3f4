"""The templates, in which every value is escaped."""

import jinja2

from orchestrator.web import looks

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("orchestrator.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    moment=looks.moment,
    span=looks.span,
    words=looks.in_words,
    counted=looks.counts_in_words,
    with_code=looks.with_code,
)
templates.globals.update(
    SIGNS=looks.SIGNS, path=looks.path, between=looks.seconds_between, leading=looks.leading_state
)
