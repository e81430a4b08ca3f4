"""docs/compatibility.md says what the code does."""

import re
import subprocess
import sys

from support.command import CHECKOUT

from orchestrator.airflow_compat.names import lookup, provider_names

PAGE = CHECKOUT / "docs" / "compatibility.md"
ROWS = [
    (f"airflow.{module}", name, support)
    for module, names, support in re.findall(
        r"^\| `(\S+)` \| (.+?) \| (\w+) \|", PAGE.read_text(), re.MULTILINE
    )
    for name in re.findall(r"`(\w+)`", names)
]

TRY_IMPORTS = """
import sys
from orchestrator.airflow_compat import import_hook
import_hook.install()
for statement in sys.argv[1:]:
    try:
        exec(statement, {})
        print("imported")
    except Exception as error:
        print(error)
"""


def outcomes_of(statements):
    command = [sys.executable, "-c", TRY_IMPORTS, *statements]
    return subprocess.check_output(command, text=True).splitlines()


def test_each_row_imports_or_is_refused_with_advice():
    outcomes = outcomes_of(
        f"from {module} import {name}" + f"; {name}()" * (support == "Refused")
        for module, name, support in ROWS
    )
    for (_, name, support), outcome in zip(ROWS, outcomes, strict=True):
        if support == "Refused":
            assert re.search(r"is not supported\. \w", outcome) and "docs/" not in outcome, name
        else:
            assert (support in ("Works", "Imports"), outcome) == (True, "imported"), name


def test_the_page_leaves_out_no_name_but_exceptions_and_those_for_providers():
    served = {name for names in lookup.modules().values() for name in names if name[0] != "_"}
    exceptions = lookup.modules()["airflow.sdk.exceptions"]
    for_providers = re.findall(r"[:,](\w+)", " ".join(provider_names.NAMES.values()))
    assert served - {*exceptions, *for_providers} - {name for _, name, _ in ROWS} == set()


def test_every_path_in_the_import_table_leads_somewhere():
    statements = [f"from {module} import *" for module in lookup.modules()]
    assert set(outcomes_of(statements)) == {"imported"}
