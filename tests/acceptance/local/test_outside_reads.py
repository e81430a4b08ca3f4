"""Which files count as reading the outside, and so are loaded again for each run."""

import json
import subprocess
import sys

import pytest
from support.command import clean_environment, write

PARSE = """
import json, sys
from orchestrator.protocol.jobs import Source
from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.runtime.loading.parsing import parse
report = parse(Source(sys.argv[1], "flow.py", DialectChoice(Dialect(3), "")))
print(json.dumps([list(report.outside_files.values()), [e.message for e in report.errors]]))
"""
HEADER = """\
import glob, os, sqlite3, subprocess, time
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from airflow.sdk import DAG, Variable, task
HERE = Path(__file__).resolve().parent
AWAY = HERE.parent / "away"
"""


@pytest.mark.parametrize(
    ("code", "reads"),
    [
        ("(HERE / 'tables.txt').read_text(); list(HERE.glob('*'))", None),
        ("import pendulum, psycopg2, requests, yaml; yaml.safe_load('a: 1')", None),
        ("open(AWAY / 'log', 'a').close()", None),
        ("START = datetime.now(); DAG('a', start_date=START, doc_md=str(time.time()))", None),
        ("@task\ndef later():\n    if date.today().day: os.listdir(AWAY)", None),
        ("import tempfile; tempfile.gettempdir()", None),
        ("import importlib; importlib.import_module('airflow.providers.http.hooks.http')", None),
        ("import airflow; airflow.providers.http.hooks", None),
        ("import jsonschema", "environment"),
        ("os.path.expandvars('$STAGE')", "environment"),
        ("import company_tables", "outside"),
        ("os.listdir(HERE.parent / 'library')", "outside"),
        ("import settings\nfor year in range(2020, settings.YEAR): DAG(f'y{year}')", "outside"),
        ("days = []; days.append(date.today())\nfor day in days: pass", "outside"),
        ("os.getenv('STAGE')", "environment"),
        ("'STAGE' in os.environ", "environment"),
        ("Variable.get('tables', default=[])", "variables"),
        ("glob.glob(f'{AWAY}/*.csv')", "outside"),
        ("(AWAY / 'ready').exists()", "outside"),
        ("with suppress(OSError): (AWAY / 'tables.yaml').read_text()", "outside"),
        ("sqlite3.connect(AWAY / 'tables.db')", "outside"),
        ("subprocess.run(['true'])", "outside"),
        ("import sys; sys.path.append(str(AWAY)); import shared_tables", "outside"),
        ("import catalogue", "outside"),
        ("for year in range(2020, date.today().year): DAG(f'y{year}')", "outside"),
        ("day = datetime.now().day\nDAG(f'day_{day}')", "outside"),
    ],
)
def test_how_far_a_file_goes(tmp_path, code, reads):
    root = tmp_path / "bundle"
    write(tmp_path / "away" / "shared_tables.py", "")
    write(root / "tables.txt", "orders")
    write(root / "settings.py", "import datetime\nYEAR = datetime.date.today().year")
    library = write(tmp_path / "library" / "company_tables.py", "").parent
    # Its driver is native code, which Python cannot see into.
    write(
        root / "catalogue.py",
        f"""
        import contextlib, psycopg2
        with contextlib.suppress(psycopg2.Error):
            psycopg2.connect(host={str(tmp_path)!r})
        """,
    )
    write(root / "flow.py", HEADER + code)
    command = [sys.executable, "-P", "-c", PARSE, root]
    printed = subprocess.check_output(command, env=clean_environment(PYTHONPATH=library))
    assert json.loads(printed) == [[reads] if reads else [], []]
