"""Amounts of memory, as people write them and as they are shown."""

import re
from decimal import Decimal

from orchestrator.core.limits import MB

LARGEST = 2**60
_NUMBER = r"(\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_SIZE = re.compile(rf"{_NUMBER} ?(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)
_QUANTITY = re.compile(rf"\+?{_NUMBER}(?:([KMGTPE])i|([mkMGTPE])|[eE]([+-]?\d\d?))?", re.ASCII)
_EXPONENTS = {"m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}


def parse_size(text: str) -> int:
    """Read a size as Docker and systemd do, in powers of 1024. Raises ValueError."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise ValueError(f"{text!r:.60} is no size. Write it as 512M or 2G.")
    number, unit = match.groups()
    return _in_range(Decimal(number) * 1024 ** " KMGT".index((unit or " ").upper()), text, "512M")


def parse_quantity(text: str) -> int:
    """Read a size as Kubernetes does: `M` is a million, and `Mi` is 1024². Raises ValueError."""
    if not (match := _QUANTITY.fullmatch(text.strip())):
        raise ValueError(f"{text!r:.60} is no size. Write it as Kubernetes does: 512Mi or 2Gi.")
    number, binary, decimal, exponent = match.groups()
    amount = Decimal(number).scaleb(_EXPONENTS[decimal] if decimal else int(exponent or 0))
    return _in_range(amount * 1024 ** " KMGTPE".index(binary or " "), text, "512Mi")


def _in_range(amount: Decimal, text: str, example: str) -> int:
    if 0 < amount < 10**6:
        raise ValueError(f"{text!r} is less than a megabyte. Give it a unit, as in {example}.")
    if amount > LARGEST:
        raise ValueError(f"{text!r} is more memory than any machine has.")
    return int(amount)


def format_size(size: int) -> str:
    """Write a number of bytes, such as "512 MB" or "1.25 GB"."""
    if size < 1024 * MB:
        return f"{size / MB:.0f} MB"
    return f"{round(size / (1024 * MB), 2):g} GB"
