"""Record the cases in tests/cases/secrets, each with its own settings.

    python tests/peer/secrets_backends.py AIRFLOW_ENVIRONMENT [AIRFLOW_ENVIRONMENT…]

writes CASE.airflow2.json or CASE.airflow3.json beside each file.
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

from real_airflow import real_airflow, record

FOLDER = Path(__file__).parents[1].resolve() / "cases" / "secrets"


def main(environments):
    places = {"SECRET_FILES": str(FOLDER), "PYTHONPATH": str(FOLDER)}
    for case, settings in json.loads((FOLDER / "settings.json").read_text()).items():
        for environment in environments:
            with mock.patch.dict(os.environ, settings | places), real_airflow(environment) as peer:
                record(peer, FOLDER / f"{case}.py")
            (FOLDER / f"{case}.json").rename(FOLDER / f"{case}.airflow{peer.version[0]}.json")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
