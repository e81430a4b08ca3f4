"""`python -m orchestrator.testing my_dag.py`: run a file as a script, with `airflow` importable."""

import runpy
import sys
from pathlib import Path

import click

from orchestrator.authoring import current
from orchestrator.runtime.tracebacks import user_traceback
from orchestrator.testing.bootstrap import set_up


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--airflow", type=click.IntRange(2, 3), help="The version that the file follows.")
@click.option("--root", type=click.Path(exists=True, file_okay=False), help="Where imports start.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("arguments", nargs=-1)
def main(airflow: int | None, root: str | None, file: str, arguments: tuple[str, ...]) -> None:
    """Run FILE as `python FILE` would, so that its dag.test() runs."""
    path = Path(file).absolute()
    if not sys.flags.safe_path:
        del sys.path[0]  # the working directory, which `python FILE` would not put there
    choices = set_up(Path(root).absolute() if root else path.parent, airflow)
    current.update(dialect=choices.of(path).version)
    sys.argv = [file, *arguments]
    try:
        runpy.run_path(str(path), run_name="__main__")
    except Exception as error:
        sys.exit(user_traceback(error))


main(prog_name="python -m orchestrator.testing")
