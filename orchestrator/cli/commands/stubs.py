"""`stubs`: types for `from airflow…` imports, where editors and type checkers look for them."""

import click

from orchestrator.cli import stub_package
from orchestrator.cli.output import console


@click.command()
@click.option(
    "--airflow",
    type=click.IntRange(2, 3),
    metavar="2|3",
    help="With 3, leave out the imports that Airflow 3 has removed.",
)
@click.option("--remove", is_flag=True, help="Delete the stubs.")
def stubs(airflow: int | None, remove: bool) -> None:
    """Give mypy, pyright and your editor the types of `from airflow…` imports.

    It writes stubs into this Python environment, which should be the one that your editor uses.
    They have no effect on running code. Run it again after you upgrade orchestrator.
    """
    folder = stub_package.folder()
    if remove:
        click.echo(f"Removed {folder}." if stub_package.remove() else f"There is no {folder}.")
        return
    providers = stub_package.write(airflow)
    click.echo(
        f"Wrote the types of `airflow` and {console.counted(providers, 'provider')} to {folder}."
    )
