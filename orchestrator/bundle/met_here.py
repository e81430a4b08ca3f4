"""Whether the packages that this Python has installed meet a bundle's requirements."""

import json
import re
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from orchestrator.bundle.requirements import Requirements
from orchestrator.core import providers

_EDITABLE = re.compile(r"(?:-e|--editable)[\s=]*(.*)")
_SETTING = re.compile(r"-(?!r|c|e|-req|-con|-edit)")  # such as an index, which asks for nothing


def are_met_here(requirements: Requirements) -> bool:
    """False also where that cannot be told, as for a URL."""
    lines = [*requirements.wanted, *providers.of_extras("\n".join(requirements.wanted))]
    seen: set[str] = set()
    try:
        for line in lines:
            if editable := _EDITABLE.fullmatch(line):
                if not _is_edited_in_place(requirements.file.parent / editable[1]):
                    return False
            elif not (_SETTING.match(line) or _is_met(_parsed(line), "", seen)):
                return False
        limits = (_parsed(line) for line in requirements.constraints if not _SETTING.match(line))
        return all(_is_met(limit, "", seen) for limit in limits if _installed(limit.name))
    except InvalidRequirement:
        return False


def _parsed(line: str) -> Requirement:
    return Requirement(line.partition(" --")[0])  # less its hashes


def _installed(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _is_met(wanted: Requirement, extra: str, seen: set[str]) -> bool:
    """Whether a package is installed, with all that it needs. `extra` is that of the asker."""
    applies = wanted.marker is None or wanted.marker.evaluate({"extra": extra})
    if not applies or providers.canonical(wanted.name) in providers.SERVED_BY_US:
        return True
    if str(wanted) in seen:
        return True
    seen.add(str(wanted))
    package = None if wanted.url else _installed(wanted.name)
    if package is None or not wanted.specifier.contains(package.version, prereleases=True):
        return False
    needs = [Requirement(line) for line in package.requires or ()]
    return all(_is_met(need, each, seen) for need in needs for each in ("", *wanted.extras))


def _is_edited_in_place(folder: Path) -> bool:
    texts = (package.read_text("direct_url.json") for package in metadata.distributions())
    origins = map(json.loads, filter(None, texts))
    urls = {origin["url"] for origin in origins if origin.get("dir_info", {}).get("editable")}
    return folder.resolve().as_uri() in urls
