"""Records the cases in which a person answers or a trigger fires, as `real_airflow.py` does others.

    python tests/peer/waiting.py AIRFLOW_3_ENVIRONMENT CASE.py…

A case lists its answers in lines of the form `# answer: TASK ["option"] {"param": 1}`.
"""

import sys
from pathlib import Path

import real_airflow

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    real_airflow.SIDE = Path(__file__).with_name("waiting_side.py")
    with real_airflow.real_airflow(sys.argv[1]) as peer:
        for case in sys.argv[2:]:
            real_airflow.record(peer, Path(case))
