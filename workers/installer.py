"""Installing packages with uv, and never Airflow."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uv

from orchestrator.core import providers
from orchestrator.core.errors import BadInput
from orchestrator.core.layout import read_requirements
from workers.sandbox import scrubbed_environment

_INSTALL_SECONDS = 1800
# A provider or another package built on Airflow, or a file that may name one.
_USES_AIRFLOW = re.compile(r"(?im)^[^#\n]*(airflow[-_.]|^\s*(-r|--requirement))")


def install_here(packages: Sequence[str], file: Path | None) -> None:
    """Beside the program, whose own requirements must go on being met."""
    from importlib.metadata import requires

    ours = [line for line in requires("orchestrator") or () if "extra ==" not in line]
    install(sys.executable, packages, file, constraints=ours)


def install(
    python: str, packages: Sequence[str], file: Path | None, constraints: Sequence[str] = ()
) -> None:
    """Raises BadInput, with the installer's words."""
    text = read_requirements(file) if file else ""
    wanted = [*packages, *providers.of_extras(text)]
    if wanted or _USES_AIRFLOW.search(text):
        wanted += providers.TAKEN_FOR_GRANTED
    with tempfile.TemporaryDirectory() as folder:
        lists = {"excludes": providers.SERVED_BY_US, "constraints": constraints}
        options = ["--compile-bytecode", "--python", python, *(("-r", file.name) if file else ())]
        for name, lines in lists.items():
            Path(folder, name).write_text("\n".join(lines))
            options += [f"--{name}", str(Path(folder, name))]
        run_uv("pip", "install", *options, "--", *wanted, folder=file.parent if file else None)


def run_uv(*arguments: str, folder: Path | None) -> None:
    try:
        done = subprocess.run(
            [uv.find_uv_bin(), "--quiet", "--color", "never", *arguments],
            cwd=folder,
            env={"UV_SYSTEM_CERTS": "1", **scrubbed_environment()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(f"Installing took more than {_INSTALL_SECONDS // 60} minutes.") from None
    if done.returncode:
        raise BadInput(f"The requirements could not be installed: {done.stderr.strip()[-1500:]}")
