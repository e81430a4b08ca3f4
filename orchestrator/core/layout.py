"""What belongs to a bundle besides its root."""

import json
import os
from pathlib import Path, PurePath

# Airflow's home keeps these beside `dags`, so they travel with a root of that name.
COMPANIONS = ("plugins", "include", "config", "requirements.txt")


def has_companions(root: PurePath | str) -> bool:
    return os.path.normpath(root).rpartition("/")[2] == "dags"


def read_requirements(file: Path) -> str:
    """pip also takes the UTF-16 that PowerShell's `pip freeze >` writes."""
    data = file.read_bytes()
    return data.decode(json.detect_encoding(data), errors="replace")
