"""Tells whether an editor debugs this process."""

import sys


def editor_is_attached() -> bool:
    """The debuggers of VS Code, PyCharm and most other editors are built on pydevd."""
    return "pydevd" in sys.modules
