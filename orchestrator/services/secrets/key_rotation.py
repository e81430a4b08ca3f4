"""Moving every stored secret to a new key."""

from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access.audit_trail import audited
from orchestrator.store.db.database import Database
from orchestrator.store.secrets.cipher import Cipher, reseal


def rotate(database: Database, caller: Principal, cipher: Cipher) -> int:
    """Encrypt every secret with the cipher's first key, and return how many there are."""
    caller.require(Role.ADMIN)
    with audited(database, caller, "rotate key", "secrets") as db:
        return reseal(db, cipher)
