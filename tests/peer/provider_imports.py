"""Counts the providers' modules that import under real Airflow, and those that also do here.

    python tests/peer/provider_imports.py FOLDER [PROVIDER...]

It builds two environments of about 2 GB each in FOLDER. The mysql provider needs a C compiler,
pkg-config and the MariaDB client's headers. Exits 1 if any provider is below 95%.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import uv

from orchestrator.core.providers import PREFIX, SERVED_BY_US, TAKEN_FOR_GRANTED

AIRFLOW = "apache-airflow==3.3.2"
PROVIDERS = [
    *("amazon", "apache-spark", "cncf-kubernetes", "databricks", "docker", "google"),
    *("microsoft-azure", "mysql", "snowflake"),
]
# Transfer modules import these.
ALSO = ["ftp", "http", "imap", "postgres", "sftp", "slack", "smtp", "sqlite", "ssh"]
KINDS = {"operators", "sensors", "hooks", "transfers"}
OURS = "from orchestrator.airflow_compat import import_hook; import_hook.install()"
PROBE = """
import importlib, json, sys, warnings
warnings.simplefilter("ignore")
failures = {}
for module in sys.argv[2:]:
    try:
        importlib.import_module(module)
    except Exception as error:
        failures[module] = f"{type(error).__name__}: {error}"
with open(sys.argv[1], "w") as file:
    json.dump(failures, file)
"""


def build(place, *arguments):
    command = [uv.find_uv_bin(), "--quiet"]
    if not place.exists():
        subprocess.run([*command, "venv", "--python", sys.executable, place], check=True)
    subprocess.run([*command, "pip", "install", "--python", place, *arguments], check=True)
    return next(place.glob("lib/*/site-packages"))


def version_of(site, provider):
    name = (PREFIX + provider).replace("-", "_")
    return next(site.glob(f"{name}-*.dist-info")).stem.rpartition("-")[2]


def modules_of(site, provider):
    files = site.joinpath("airflow", "providers", *provider.split("-")).rglob("*.py")
    paths = (file.relative_to(site).with_suffix("").parts for file in files)
    return sorted(".".join(p) for p in paths if KINDS & set(p[:-1]) and p[-1] != "__init__")


def failures(place, preamble, modules):
    report = place / "failures.json"
    variables = {"AIRFLOW_HOME": str(place / "home"), "AWS_EC2_METADATA_DISABLED": "true"}
    command = [place / "bin" / "python", "-c", f"{preamble}\n{PROBE}", report, *modules]
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return json.loads(report.read_text())


def main(folder, providers):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "excluded").write_text("\n".join(SERVED_BY_US))
    ours = ["--excludes", folder / "excluded", "-e", Path(__file__).parents[2], *TAKEN_FOR_GRANTED]
    site = build(folder / "ours", *ours, *(PREFIX + name for name in providers + ALSO))
    pins = [f"{PREFIX}{name}=={version_of(site, name)}" for name in providers + ALSO]
    build(folder / "airflow", AIRFLOW, *pins)
    modules = {provider: modules_of(site, provider) for provider in providers}
    everything = [module for names in modules.values() for module in names]
    there = failures(folder / "airflow", "", everything)
    here = failures(folder / "ours", OURS, everything)
    for module in sorted(here.keys() - there.keys()):
        print(f"{module}: {here[module]}")
    print("| Provider | Version | Modules | Import under Airflow | Of those, import here |")
    enough = True
    for provider, names in modules.items():
        good = set(names) - there.keys()
        both = good - here.keys()
        counts = f"{len(names)} | {len(good)} | {len(both)}"
        print(f"| `{provider}` | {version_of(site, provider)} | {counts} |")
        enough &= len(both) >= 0.95 * len(good)
    return enough


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).absolute(), sys.argv[2:] or PROVIDERS))
