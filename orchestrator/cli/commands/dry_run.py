"""The second half of `submit --dry-run`: waiting for the preview, and printing it."""

from collections.abc import Mapping
from typing import Any

import click
import msgspec

from orchestrator.cli.output import console, documents, preview_report
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.previews.report import Preview

# A comment on GitHub holds 65,536 characters, and a script may want to add a few lines.
_MARKDOWN_BYTES = 60_000
WAY_ON = " To take the files that do load, add --keep-going."


def print_preview(seen: Mapping[str, Any], *, as_json: bool, as_markdown: bool) -> None:
    """Print a preview that has loaded. Raises afterwards if the submission would be refused."""
    preview = msgspec.convert(seen, Preview)
    console.print_problems(seen["errors"], seen["warnings" if as_json else "new_warnings"])
    document = preview_report.describe(preview, with_problems=as_markdown)
    if as_json:
        console.print_json(seen)
    elif as_markdown:
        click.echo(documents.as_markdown(document, _MARKDOWN_BYTES))
    elif preview.state not in ("rejected", "failed"):
        click.echo(documents.as_text(document))
    if preview.state == "failed":
        raise Unreachable(documents.printable(preview.problem or ""))
    if preview.state == "rejected":
        hint = WAY_ON if preview.broken_files else ""
        raise BadInput(f"{preview.team}/{preview.bundle} would be refused: it does not load.{hint}")
