"""The two versions of the API."""

from enum import IntEnum


class Version(IntEnum):
    """Version 1 is Airflow 2's, and version 2 is Airflow 3's."""

    V1 = 1
    V2 = 2

    @property
    def prefix(self) -> str:
        return f"/api/v{self.value}"


V1, V2 = Version.V1, Version.V2
