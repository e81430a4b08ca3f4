"""Building an email in which no text from a user can start a header of its own."""

import re
from collections.abc import Iterable, Mapping
from email.message import Message
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, getaddresses, make_msgid
from pathlib import Path

from orchestrator.authoring.exceptions import AirflowException

Addresses = str | Iterable[str] | None

_HEADER_NAME = re.compile(r"[!-9;-~]+")
_ADDRESS = re.compile(r"[!#-'*+\--9=?-Z^-~]+")


def parse_addresses(addresses: Addresses) -> list[tuple[str, str]]:
    """Parse addresses into (name, address) pairs. Commas or semicolons separate several."""
    found = []
    for text in [addresses] if isinstance(addresses, str) else addresses or ():
        if not (isinstance(text, str) and text.strip().isprintable()):
            raise AirflowException(f"{text!r} is not an email address.")
        listed = text.strip().replace(";", ",").strip(", ")
        pairs = getaddresses([listed]) if listed else []
        if not all(_ADDRESS.fullmatch(address) for _, address in pairs):
            raise AirflowException(f"{text!r} is not an email address, or a list of them.")
        found += pairs
    return found


def build_message(
    *,
    people: Mapping[str, list[tuple[str, str]]],
    subject: str,
    html: str,
    files: Iterable[str],
    subtype: str,
    charset: str,
    headers: Mapping[str, object],
) -> bytes:
    """Build the bytes of an email. `people` holds the parsed addresses for From, To and Cc."""
    message = MIMEMultipart(_one_line(subtype))
    for name, pairs in people.items():
        if pairs:
            message[name] = ", ".join(formataddr(pair) for pair in pairs)
    domain = people["From"][0][1].rpartition("@")[2]
    own = {"Subject": subject, "Date": formatdate(), "Message-ID": make_msgid(domain=domain)}
    for name, value in [*own.items(), *headers.items()]:
        if not _HEADER_NAME.fullmatch(name):
            raise AirflowException(f"{name!r} is not the name of a header.")
        del message[name]
        message[name] = _one_line(value)
    message.attach(MIMEText(_encodable(html), "html", charset))
    for file in files:
        message.attach(_attachment(Path(file)))
    return message.as_bytes(policy=message.policy.clone(linesep="\r\n"))


def _attachment(path: Path) -> Message:
    try:
        part = MIMEApplication(path.read_bytes())
    except OSError as error:
        raise AirflowException(f"Cannot attach {str(path)!r}: {error.strerror}.") from None
    name = _one_line(path.name)
    part.add_header("Content-Disposition", "attachment", filename=name)
    part["Content-ID"] = f"<{name}>"
    return part


def _one_line(value: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
