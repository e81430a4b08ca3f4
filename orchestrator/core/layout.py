"""Which folders belong to a bundle besides its root."""

from pathlib import PurePath

# Airflow's home keeps these beside `dags`, so they travel with a root of that name.
COMPANIONS = ("plugins", "include", "config", "requirements.txt")


def has_companions(root: PurePath) -> bool:
    return root.name == "dags"
