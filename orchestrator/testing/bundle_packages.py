"""Giving this process the packages of a bundle's requirements.txt, from `check`'s environment.

It must come before our runtime is imported, whose libraries a bundle may pin too. So this module
imports only the standard library.
"""

import json
import os
import site
import subprocess
import sys
from dataclasses import dataclass, field
from importlib import invalidate_caches, metadata
from pathlib import Path

from orchestrator.bundle import requirements
from orchestrator.core.errors import BadInput

INSTALL_HELP = "Use check's environment even if this one meets requirements.txt, or else fail."
NO_INSTALL_HELP = "Do not install requirements.txt: use only the packages that are installed here."
_INSTALLER = "orchestrator.cli.commands.bundle_environment"


@dataclass
class BundlePackages:
    """Where the packages of a requirements file come from."""

    file: Path
    python: str | None = None  # that of the bundle's environment, if that is used
    error: str | None = None
    overruled: list[str] = field(default_factory=list)  # imported before, in another version

    @classmethod
    def install(cls, root: Path, choice: bool | None) -> "BundlePackages | None":
        """Install the root's requirements. None if it has none, or `choice` is False.

        With no choice made, this Python will do if it meets them, or if they cannot be installed.
        With True, that failure is raised as BadInput.
        """
        if choice is False or (file := requirements.find(root)) is None:
            return None
        answer = _ask_installer(root, "always" if choice else "if-needed")
        if choice and "error" in answer:
            raise BadInput(f"{file}: {answer['error']}")
        python = answer.get("python")
        return cls(file, None if python == sys.executable else python, answer.get("error"))

    def make_importable(self) -> None:
        """Put them where their own Python has them: just ahead of the packages installed here."""
        if self.python is None:
            return
        folder = str(next(Path(self.python).parents[1].glob("lib/*/site-packages")))
        self.overruled = _imported_in_other_versions(folder)
        installed = {*site.getsitepackages(), site.getusersitepackages()}
        before = list(sys.path)
        place = next((at for at, entry in enumerate(before) if entry in installed), len(before))
        sys.path.insert(place, folder)  # first, as its .pth files may import from it
        site.addsitedir(folder)
        added = [entry for entry in sys.path if entry not in before]
        sys.path[:] = [*before[:place], *added, *before[place:]]
        invalidate_caches()

    def pass_to_subprocesses(self) -> None:
        """Make `sys.executable` and `python` mean their Python, as both do in a worker's task."""
        if self.python is not None:
            sys.executable = self.python
            programs = str(Path(self.python).parent)
            os.environ["PATH"] = os.pathsep.join([programs, *os.get_exec_path()])

    def source(self) -> str:
        """One line that says where they come from."""
        if self.python is not None:
            return f"{self.file}, from {Path(self.python).parents[1]}"
        return f"{self.file}, {'not installed' if self.error else 'met by what is installed here'}"

    def warning(self) -> str | None:
        """Why code may not get the packages that it gets under `check`."""
        if self.error:
            return (
                f"{self.file}: {self.error}\n"
                "Going on with the packages that are installed here, as --no-install does."
            )
        if self.overruled:
            return (
                "These were imported before the requirements could be, so they keep the versions "
                f"that are installed here: {', '.join(self.overruled)}."
            )
        return None


def _ask_installer(root: Path, when: str) -> dict[str, str]:
    # Our own folder goes first, as PYTHONPATH may have the user's `workers`.
    ours = str(Path(__file__).parents[2])
    path = os.pathsep.join(filter(None, [ours, os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-P", "-m", _INSTALLER, root, when],
        env=os.environ | ({"PYTHONPATH": path} if path != ours else {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    if done.returncode:
        return {"error": f"The installer ended with code {done.returncode}."}
    answer: dict[str, str] = json.loads(done.stdout.splitlines()[-1])
    return answer


def _imported_in_other_versions(folder: str) -> list[str]:
    """Describe the packages of a folder for which this process has imported another version."""
    found = []
    for package in metadata.distributions(path=[folder]):
        here = next(iter(metadata.distributions(name=package.name)), None)
        if here and here.version != package.version:
            files = (
                file.with_suffix("").parts for file in here.files or () if file.suffix == ".py"
            )
            if any(".".join(parts).removesuffix(".__init__") in sys.modules for parts in files):
                found.append(f"{package.name} {here.version} (not {package.version})")
    return sorted(found)
