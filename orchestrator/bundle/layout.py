"""What belongs to a bundle besides its root."""

import os
from pathlib import PurePath

# Airflow's home keeps these beside `dags`, so they travel with a root of that name.
COMPANIONS = ("plugins", "include", "config", "requirements.txt")


def has_companions(root: PurePath | str) -> bool:
    """Whether the root is called `dags`, so that the `COMPANIONS` beside it belong to it."""
    return os.path.normpath(root).rpartition("/")[2] == "dags"
