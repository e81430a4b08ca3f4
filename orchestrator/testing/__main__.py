"""`python -m orchestrator.testing my_dag.py`: run a file as a script, with `airflow` importable."""

import runpy
import sys
from pathlib import Path

import click

from orchestrator.core.errors import BadInput
from orchestrator.testing.bundle_packages import INSTALL_HELP, NO_INSTALL_HELP, BundlePackages


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--airflow", type=click.IntRange(2, 3), help="The version that the file follows.")
@click.option("--root", type=click.Path(exists=True, file_okay=False), help="Where imports start.")
@click.option("--install", "install", flag_value=True, default=None, help=INSTALL_HELP)
@click.option("--no-install", "install", flag_value=False, default=None, help=NO_INSTALL_HELP)
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("arguments", nargs=-1)
def main(
    airflow: int | None,
    root: str | None,
    install: bool | None,
    file: str,
    arguments: tuple[str, ...],
) -> None:
    """Run FILE as `python FILE` would, so that its dag.test() runs."""
    path = Path(file).absolute()
    if not sys.flags.safe_path:
        del sys.path[0]  # the working directory, which `python FILE` would not put there
    folder = Path(root).absolute() if root else path.parent
    packages = _use_requirements(folder, install)
    # Only now, as the requirements may pin the libraries that these import.
    from orchestrator.authoring import current
    from orchestrator.runtime.tracebacks import user_traceback
    from orchestrator.testing.bootstrap import set_up

    choices = set_up(folder, airflow)
    current.update(dialect=choices.of(path).version)
    sys.argv = [file, *arguments]
    try:
        runpy.run_path(str(path), run_name="__main__")
    except Exception as error:
        if packages and packages.overruled:
            click.echo(f"Warning: {packages.warning()}", err=True)
        sys.exit(user_traceback(error))


def _use_requirements(root: Path, install: bool | None) -> BundlePackages | None:
    try:
        packages = BundlePackages.install(root, install)
    except BadInput as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    if packages:
        if packages.error:
            click.echo(f"Warning: {packages.warning()}", err=True)
        packages.make_importable()
        packages.pass_to_subprocesses()
    return packages


main(prog_name="python -m orchestrator.testing")
