"""Refusing requirements that replace a library of our runtime with one that it cannot use.

It tries the runtime rather than compare versions: most pins below our own bounds, such as those of
Airflow's constraints files, work well.
"""

import re
import subprocess
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from orchestrator.core.errors import BadInput
from workers.sandbox.sandbox import scrubbed_environment

_CHECK_SECONDS = 300


def refuse_conflicts(python: Path, site_packages: Path) -> None:
    """Raise BadInput, naming the packages, if our runtime does not work in this environment."""
    if not (replacing := _replacements(site_packages)):
        return
    try:
        done = subprocess.run(
            [python, "-P", "-m", "orchestrator.runtime.library_check"],
            env=scrubbed_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_CHECK_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise OSError("The check of the installed requirements did not end.") from None
    if done.returncode < 0:
        raise OSError(f"The check of the installed requirements got signal {-done.returncode}.")
    if done.returncode == 0:
        return
    error = re.sub(r" \(/.*\)$", "", done.stderr.strip().rpartition("\n")[2])  # less a file's path
    culprits = _named_in(error, replacing) or _named_in(done.stderr, replacing) or list(replacing)
    raise BadInput(
        f"orchestrator's runtime shares the bundle's environment, and cannot work with "
        f"{' or '.join(culprits)}: {error[:300]}. Allow a version nearer to the worker's, or run "
        "the code that needs this one in @task.virtualenv."
    )


def leftover_modules(site_packages: Path) -> list[str]:
    """The modules of the worker's version of a package that the bundle's version does not hide.

    A namespace package, such as `opentelemetry`, is put together from both, and would mix them.
    """
    leftover: set[str] = set()
    for package in metadata.distributions(path=[str(site_packages)]):
        ours = next(iter(metadata.distributions(name=package.name)), None)
        if ours and ours.version != package.version:
            for top, inner in {file.parts[:2] for file in ours.files or () if file.parts[2:]}:
                folder = site_packages / top
                is_namespace = folder.is_dir() and not (folder / "__init__.py").exists()
                is_module = top.isidentifier() and inner.isidentifier() and inner != "__pycache__"
                if is_namespace and is_module and not (folder / inner).exists():
                    leftover.add(f"{top}.{inner}")
    return sorted(leftover)


def _replacements(site_packages: Path) -> dict[str, set[str]]:
    """Describe each package that hides a different one of the worker's, with its modules."""
    found = {}
    for package in metadata.distributions(path=[str(site_packages)]):
        ours = next((each.version for each in metadata.distributions(name=package.name)), None)
        if ours == package.version:
            continue
        tops = {re.sub(r"\.(py|.*so)$", "", file.parts[0]) for file in package.files or ()}
        modules = {top for top in tops - {"__pycache__"} if top.isidentifier() and find_spec(top)}
        if modules:
            beside = f" (the worker has {ours})" if ours else ""
            found[f"{package.name}=={package.version}{beside}"] = modules
    return dict(sorted(found.items()))


def _named_in(text: str, replacing: dict[str, set[str]]) -> list[str]:
    words = set(re.findall(r"\w+", text))
    return [package for package, modules in replacing.items() if modules & words]
