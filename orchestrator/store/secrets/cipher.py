"""Encryption of Variables, connections, saved state, and what passes to and from triggers."""

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from orchestrator.config import settings
from orchestrator.core.errors import BadInput
from orchestrator.store.db.tables.configuration import connections, variables
from orchestrator.store.db.tables.coordination import triggers
from orchestrator.store.db.tables.history import instances
from orchestrator.store.db.tables.waiting import approvals, asset_states, task_states


def new_key() -> str:
    return Fernet.generate_key().decode()


class Cipher:
    """Seals (encrypts) with the first of its comma-separated keys, and opens with any."""

    def __init__(self, keys: str) -> None:
        try:
            self._fernet = MultiFernet([Fernet(key.strip()) for key in keys.split(",")])
        except ValueError:
            raise BadInput(
                f"{settings.SECRET_KEY} is not a key. Make one with `orchestrator keygen`."
            ) from None

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode(errors="surrogatepass")).decode()

    def open(self, sealed: str, what: str) -> str:
        """Decrypt a value. `what` names it in the error, should no key fit."""
        try:
            return self._fernet.decrypt(sealed).decode(errors="surrogatepass")
        except InvalidToken:
            raise BadInput(
                f"{what} was stored under another {settings.SECRET_KEY} than this service has."
            ) from None

    def holds(self, sealed: str, text: str) -> bool:
        """Whether `sealed` decrypts to this text. False if no key fits."""
        try:
            return self.open(sealed, "It") == text
        except BadInput:
            return False


def reseal(db: sa.Connection, cipher: Cipher) -> int:
    """Seal every secret with the newest key, so that the others can be dropped."""
    count = 0
    places = {
        "Variable": variables.c.sealed,
        "connection": connections.c.sealed,
        "trigger": triggers.c.sealed,
        "event for task instance": instances.c.resumption,
        "request for approval": approvals.c.sealed,
        "state of task instance": task_states.c.sealed,
        "state of asset": asset_states.c.sealed,
    }
    for kind, column in places.items():
        table = column.table
        stored = sa.select(column, *table.primary_key).where(column.is_not(None)).with_for_update()
        for sealed, *key in db.execute(stored).all():
            name = " of ".join(repr(part) for part in key if part)
            fresh = cipher.seal(cipher.open(sealed, f"The {kind} {name}"))
            this = (part == value for part, value in zip(table.primary_key, key, strict=True))
            db.execute(sa.update(table).where(*this).values({column: fresh}))
            count += 1
    return count
