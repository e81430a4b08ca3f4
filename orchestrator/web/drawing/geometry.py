"""Sizes and places, in pixels from the top left."""

from typing import NamedTuple
from unicodedata import east_asian_width

from orchestrator.web.drawing.folding import Item

BOX_HEIGHT = 44
GAP_ACROSS = 16
GAP_ALONG = 48
FRAME_PADDING = 12
FRAME_HEADING = 24

_NARROWEST_BOX = 132
_AROUND_TEXT = 48


class Rect(NamedTuple):
    """The place and size of a box or an open group."""

    x: int
    y: int
    width: int
    height: int


class Route(NamedTuple):
    """The line of one edge, and where its label goes."""

    path: str  # as SVG writes it
    label_x: int
    label_y: int


class Layout(NamedTuple):
    """Where everything in a drawing goes."""

    width: int
    height: int
    places: dict[str, Rect]  # of boxes and open groups
    routes: list[Route]  # one for each link, in their order


def text_width(text: str, size: float) -> int:
    """Guess a text's width, generously, since the font is the browser's."""
    wide = sum(
        1.0 if c in "mwMW" or east_asian_width(c) == "W" else 0.72 if c.isupper() else 0.59
        for c in text
    )
    return round(wide * size)


def box_width(item: Item) -> int:
    text = max(text_width(item.label, 13), text_width(item.caption, 11))
    is_counted = item.task is None or item.task.mapped_by is not None
    return max(_NARROWEST_BOX + 52 * is_counted, text + _AROUND_TEXT + 16 * (item.task is None))
