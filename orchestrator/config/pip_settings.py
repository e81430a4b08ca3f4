"""Translates the settings of pip for uv, which does not read them.

Without them it would install a public package in place of a private one of the same name.

It needs only the standard library, as scripts/setup.sh runs it before anything is installed:

    python pip_settings.py UV pip install …
"""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_OWN_INDEX = re.compile(r"(?<!\S)(?:-i|--index-url|--default-index)[\s=]+(\S+)")
_OWN_EXTRA = re.compile(r"(?<!\S)--extra-index-url[\s=]+(\S+)")
_STRATEGY, _IN_ORDER, _AS_PIP = "UV_INDEX_STRATEGY", "unsafe-first-match", "unsafe-best-match"
_TRUE = ("1", "true", "yes", "on", "y", "t")
_SYNONYMS = {"default-timeout": "timeout", "pypi-url": "index-url"}


class UvSettings(NamedTuple):
    """The environment and the options with which uv does as pip would."""

    environment: dict[str, str]  # the whole of it: passwords stay off the command line
    options: list[str]  # for `uv pip install` and `uv pip compile`

    @property
    def second_try(self) -> dict[str, str] | None:
        """The environment to go on with if the first index that has a version lacks our wheel."""
        if self.environment.get(_STRATEGY) != _IN_ORDER:
            return None
        return self.environment | {_STRATEGY: _AS_PIP}

    @property
    def sources(self) -> list[str]:
        """Where packages come from, if not only from PyPI."""
        names = ("UV_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS")
        return [without_credentials(self.environment[n]) for n in names if n in self.environment]


def without_credentials(text: str) -> str:
    """Remove the logins from URLs, except the user of an ssh URL: it is no secret, and needed."""
    return re.sub(r"(?<!ssh)://[^/\s]*@", "://", text)


def for_uv(environ: Mapping[str, str], requirements: str = "") -> UvSettings:
    """Return the settings for uv.

    uv's own variables win, and so does an index that the requirements name.

    Raises OSError if a file of pip's cannot be read.
    """
    pip = _read(environ)
    translated = {
        "UV_SYSTEM_CERTS": "1",
        "UV_FIND_LINKS": ",".join(filter(_exists, pip.get("find-links", "").split())),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_HTTP_TIMEOUT": pip.get("timeout", "").partition(".")[0].lstrip("0"),
        "UV_HTTP_RETRIES": pip.get("retries"),
        "UV_KEYRING_PROVIDER": "subprocess" if pip.get("keyring-provider") == "subprocess" else "",
        "UV_PRERELEASE": "allow" if pip.get("pre", "").lower() in _TRUE else "",
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "SSL_CERT_FILE": environ.get("REQUESTS_CA_BUNDLE"),
    }
    environment = {**{name: value for name, value in translated.items() if value}, **environ}
    if cert := pip.get("cert"):
        cert_path = Path(cert).expanduser()
        environment["SSL_CERT_DIR" if cert_path.is_dir() else "SSL_CERT_FILE"] = str(cert_path)
    if proxy := pip.get("proxy"):
        environment |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
    options = ["--no-index"] if pip.get("no-index", "").lower() in _TRUE else []
    options += (f"--constraints={file}" for file in pip.get("constraint", "").split())
    for name in ("only-binary", "no-binary"):
        options += (f"--{name}={each}" for each in pip.get(name, "").replace(",", " ").split())
    return UvSettings(environment | _indexes(pip, environ, requirements), options)


def _indexes(
    pip: Mapping[str, str], environ: Mapping[str, str], requirements: str
) -> dict[str, str]:
    """Return the variables that tell uv which indexes to ask, and in which order.

    pip takes the highest version in any index, and uv the first index that has the name.

    Where it is plain which index is the private one, that is asked first. Otherwise we do as pip.
    """
    requirements = re.sub(r"\$\{(\w+)\}", lambda name: environ.get(name[1], name[0]), requirements)
    own = environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL")
    own = own or next(iter(_OWN_INDEX.findall(requirements)), None)
    own_extras = _OWN_EXTRA.findall(requirements)
    main = own or pip.get("index-url")
    variables = {"UV_INDEX_URL": main} if main and not own else {}
    if not (
        extras := list(filter(_exists, [*own_extras, *pip.get("extra-index-url", "").split()]))
    ):
        return variables
    in_order = sorted([*filter(None, [main]), *extras], key=_is_pypi)
    has_rivals = own_extras or environ.get("PIP_EXTRA_INDEX_URL")
    is_singled_out = (own or "PIP_INDEX_URL" in environ) and not has_rivals
    is_plain = not main or is_singled_out or _is_pypi(in_order[-1])
    return variables | {
        "UV_INDEX": " ".join([*environ.get("UV_INDEX", "").split(), *in_order]),
        _STRATEGY: environ.get(_STRATEGY, _IN_ORDER if is_plain else _AS_PIP),
    }


def _is_pypi(url: str) -> bool:
    return urlsplit(url).hostname in ("pypi.org", "pypi.python.org")


def _exists(location: str) -> bool:
    """Whether a location is worth asking. pip passes over a folder that is not there."""
    parts = urlsplit(location)
    return parts.scheme not in ("", "file") or Path(unquote(parts.path)).exists()


def _read(environ: Mapping[str, str]) -> dict[str, str]:
    """Return pip's options, from its files and its variables."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(_files(environ))
    except (configparser.Error, UnicodeError) as error:
        raise OSError(f"pip's settings cannot be read: {without_credentials(str(error))}") from None
    sections = [name for name in ("global", "install") if parser.has_section(name)]
    items = [item for section in sections for item in parser.items(section)]
    items += ((name[4:], value) for name, value in environ.items() if name.startswith("PIP_"))
    named = ((name.lower().replace("_", "-").removeprefix("--"), value) for name, value in items)
    return {_SYNONYMS.get(name, name): value.strip() for name, value in named if value.strip()}


def _files(environ: Mapping[str, str]) -> Iterator[Path]:
    """Yield the places of pip's files. A later one wins."""
    if (chosen := environ.get("PIP_CONFIG_FILE")) == os.devnull:
        return
    shared = (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
    yield from (Path(folder, "pip/pip.conf") for folder in shared)
    yield from (Path("/etc/pip.conf"), Path("/Library/Application Support/pip/pip.conf"))
    if not (chosen and Path(chosen).exists()):
        home = Path(environ.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111
        yield home / ".pip/pip.conf"
        yield Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")
        yield home / "Library/Application Support/pip/pip.conf"
    yield Path(sys.prefix, "pip.conf")
    if chosen:
        yield Path(chosen)


if __name__ == "__main__":
    settings = for_uv(os.environ)
    # Our own requirements are all public, so no index need come first.
    environment = settings.second_try or settings.environment
    os.execvpe(sys.argv[1], [*sys.argv[1:], *settings.options], environment)
