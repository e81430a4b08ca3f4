"""What belongs to a bundle besides its root."""

import os
from pathlib import PurePath
from typing import NamedTuple

# Airflow's home keeps these beside `dags`, so they travel with a root of that name.
COMPANIONS = ("plugins", "include", "config", "requirements.txt")


def has_companions(root: PurePath | str) -> bool:
    """Whether the root is called `dags`, so that the `COMPANIONS` beside it belong to it."""
    return os.path.normpath(root).rpartition("/")[2] == "dags"


class Folders(NamedTuple):
    """The folders of a bundle on this machine. Paths are text, as `pathlib` is slow in a fork."""

    home: str  # it stands for Airflow's
    dags: str
    policies: list[str]

    @classmethod
    def of(cls, root: str) -> "Folders":
        if has_companions(root):
            home, dags = os.path.dirname(root), root  # noqa: PTH120
        elif os.path.isdir(f"{root}/dags"):  # noqa: PTH112
            home, dags = root, f"{root}/dags"
        else:
            return cls(root, root, [])
        return cls(home, dags, list(filter(os.path.isdir, (f"{home}/config", f"{home}/plugins"))))

    def search_path(self) -> list[str]:
        """Those that its modules are imported from."""
        return [self.dags] if self.home == self.dags else [self.dags, *self.policies, self.home]
