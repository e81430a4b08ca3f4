"""A client of the shop's API, which is down while a file says so."""

import random
import uuid
from datetime import UTC, datetime
from pathlib import Path

OUTAGE = Path("OUTAGE_FILE")


def download(table):
    print(f"Asking the shop for {table}")
    if OUTAGE.exists():
        raise ConnectionError(
            f"shop.example refused request {uuid.uuid4().hex[:12]} "
            f"after {random.uniform(0.1, 9):.1f} s, at {datetime.now(UTC):%H:%M:%S}"
        )
    return 100
