"""The one spelling that an asset's URI has."""

from urllib.parse import parse_qsl, urlencode, urlsplit


def normal_uri(uri: str) -> str:
    """Normalise a URI, so that each location has one spelling, without a password."""
    parts = urlsplit(uri)
    if not parts.scheme or parts.scheme.startswith("x-"):
        return uri
    if parts.scheme == "airflow":
        raise ValueError(f"The scheme of {uri!r} is reserved. Choose another.")
    return parts._replace(
        netloc=parts.netloc.rpartition("@")[2] if parts.password else parts.netloc,
        path=parts.path.rstrip("/") or "/",
        query=urlencode(sorted(parse_qsl(parts.query))),
        fragment="",
    ).geturl()


def spellings_of(text: str) -> list[str]:
    """What a person may mean by the name or the URI of an asset: that, or its normal form."""
    try:
        return [text, normal_uri(text)]
    except ValueError:
        return [text]
