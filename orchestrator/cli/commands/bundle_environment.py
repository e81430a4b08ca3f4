"""Installs a bundle's requirements as `check` does, for the pytest plugin, which runs this file.

The plugin cannot import the installer: that is in `workers`, a name that its users may have taken.
It gives the root, and `always` or `if-needed`. It reads back one JSON object, which has the
`python` that has the requirements, or an `error`.
"""

import json
import sys
import tempfile
from pathlib import Path

from orchestrator.bundle.met_here import are_met_here
from orchestrator.bundle.selection import Selection, of_requirements
from orchestrator.cli import options
from orchestrator.cli.local.bundle_copy import BundleCopy
from orchestrator.cli.output import console
from orchestrator.config import home_folder
from orchestrator.core.errors import OrchestratorError
from workers.bundles.environments import Environments, requirements_of


def python_for(root: Path, always: bool) -> str:
    """The Python of the bundle's environment; or this one, if that will do."""
    requirements = requirements_of(root)
    if requirements is None or (not always and are_met_here(requirements)):
        return sys.executable
    home = home_folder.ensure()
    root, _ = options.root_and_target(root, None)
    selection = Selection(root, sorted(of_requirements(root)), whole_root=False, include=())
    # An environment is named after the files that would be sent, and a build writes among them.
    with tempfile.TemporaryDirectory(prefix="orchestrator-") as folder:
        copy = BundleCopy(Path(folder).resolve(), selection, home)
        return Environments(home / "cache" / "environments", console.say).python_for(copy.root)


def main(root: str, when: str) -> None:
    try:
        answer = {"python": python_for(Path(root), always=when == "always")}
    except (OrchestratorError, OSError) as error:
        answer = {"error": str(error)}
    except KeyboardInterrupt:
        answer = {"error": "Interrupted."}
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
