"""Helpers for the sentences of warnings, explanations and summaries."""

from collections.abc import Sequence

from orchestrator.core.spec.dag import TriggerRule

TASK_FAILED = "The task failed."  # in its log, ahead of the traceback
COLOUR_CODE = r"(?:\x1b\[[0-9;]*[A-Za-z])"  # a pattern, for what programs print
JOIN_RULE = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
_NAMED = 5


def shortened(text: str, most: int) -> str:
    """Cut the text to `most` characters, ending in an ellipsis if anything was cut."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def number_of(number: int, noun: str) -> str:
    """Write "1 run", or "1,200 runs"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], joiner: str = "and") -> str:
    """Join names as in "a, b and c". Of a long list, name only the first few."""
    if len(names) > _NAMED:
        names = [*names[:_NAMED], f"{len(names) - _NAMED} more"]
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if len(names) > 1 else "".join(names)
