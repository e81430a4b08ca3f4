"""`providers`: Airflow's provider packages, installed beside the program."""

import re
from importlib import metadata
from pathlib import Path

import click
from packaging.requirements import InvalidRequirement, Requirement

from orchestrator.cli import options, stub_package
from orchestrator.cli.output import console
from orchestrator.core import providers as known
from orchestrator.core.errors import BadInput, did_you_mean


@click.group()
def providers() -> None:
    """Airflow's provider packages on this machine."""


@providers.command()
@click.argument("names", nargs=-1, metavar="NAME...")
@click.option(
    "-r",
    "--requirement",
    "file",
    type=options.EXISTING_FILE,
    metavar="FILE",
    help="Also install what this requirements file names, apart from Airflow.",
)
def add(names: tuple[str, ...], file: Path | None) -> None:
    """Install providers and what they need, without Airflow.

    A NAME is like amazon, cncf-kubernetes, postgres==5.14.0 or 'amazon[aiobotocore]'. It may also
    be any other package that depends on Airflow, such as astronomer-cosmos.
    """
    from workers.bundles.installer import install_here

    if not (names or file):
        raise click.UsageError("Name a provider, as in: orchestrator providers add postgres")
    wanted = [_requirement(name) for name in names]
    before = _installed()
    console.say(f"Installing {', '.join([*wanted, *([str(file)] if file else [])])}")
    install_here(wanted, file)
    stub_package.renew()
    changed = [f"{name} {version}" for name, version in (_installed().items() - before.items())]
    if changed:
        click.echo(f"Added {', '.join(sorted(changed))}. Restart the workers on this machine.")
    else:
        click.echo("No provider has changed.")


def _requirement(text: str) -> str:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise BadInput(f"{text!r} is not a provider's name, such as postgres==7.1.2.") from None
    name = known.canonical(requirement.name)
    if name in known.SERVED_BY_US or name == "standard":
        raise BadInput(f"{name} is built in, and is never installed.")
    if provider := known.named(name):
        requirement.name = known.PREFIX + provider
    elif not name.startswith(known.PREFIX):
        _require_built_on_airflow(name, str(requirement))
    return str(requirement)


def _require_built_on_airflow(name: str, requirement: str) -> None:
    """Keep a slip of the pen from installing a stranger's package of that name."""
    from workers.bundles.installer import built_on_airflow

    hint = did_you_mean(name, known.KNOWN) if name.isalnum() else ""
    if hint or not built_on_airflow(None, [requirement]):
        raise BadInput(
            f"There is no provider {name!r}, and no such package that depends on Airflow can be "
            f"installed.{hint or did_you_mean(name, known.KNOWN)} To install it all the same, or "
            "to see why not, name it in a requirements file and give that with -r."
        )


def _installed() -> dict[str, str]:
    found = (entry.dist for entry in metadata.entry_points(group=known.ENTRY_POINTS))
    others = filter(_depends_on_airflow, metadata.distributions())
    versions = {known.canonical(each.name): each.version for each in (*found, *others) if each}
    return {name.removeprefix(known.PREFIX): versions[name] for name in sorted(versions)}


def _depends_on_airflow(package: metadata.Distribution) -> bool:
    names = (
        re.split(r"[^\w.-]", line)[0] for line in package.requires or () if "extra" not in line
    )
    return any(known.canonical(name) in known.SERVED_BY_US for name in names)


@providers.command("list")
@options.as_json
def list_(as_json: bool) -> None:
    """Show the providers that are installed here. A bundle's requirements.txt may add more."""
    records = [{"name": name, "version": version} for name, version in _installed().items()]
    if records or as_json:
        console.print_records(records, as_json, "name", "version")
    else:
        click.echo("No provider is installed. Add one with: orchestrator providers add NAME")
