"""Tells whether a file seems to hold a secret, and hides the passwords in a script."""

import re

from orchestrator.core.connections import embedded_secrets
from orchestrator.core.connections.sensitive_values import is_sensitive

_KEY_FILES = (
    *(".pem", ".key", ".p8", ".ppk", ".p12", ".pfx", ".jks", ".keystore", ".keytab", ".der"),
    *(".env", "netrc", "pgpass", "htpasswd"),
)
# A name and the start of its value, as JSON, YAML, TOML, INI and XML write them.
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]{1,100})(?=["']?[ \t]*[:=>]\s{0,200}["']?([^\s"',]{1,20}))"""
)
# Such a setting says where a secret is, or how it is used.
_ABOUT_A_SECRET = ("_id", "_name", "_path", "_file", "_env", "_type", "_uri", "token_url", "tokens")
_REFERENCE = re.compile(
    r"""
    \$\( | \$\{\w+\}  # a shell's command, or a variable with no default
    | \$(?:[A-Z_][A-Z_\d]*|[a-z_]+|\d)(?=[\s"'@;&]|$)
    | \{\{ | (?<=\{)\{  # a template, whose first brace may have been taken for a quote
    """,
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    rf"{_REFERENCE.pattern} | \$\{{ | < | \*\*\* | (?i:null|none|true|false|~)\W*$",
    re.VERBOSE | re.MULTILINE,
)


def holds_secret(name: str, text: str) -> bool:
    file = name.rpartition("/")[2].lower()
    if file.endswith(_KEY_FILES) or is_sensitive(file):
        return True
    return embedded_secrets.hide(text, unless=_PLACEHOLDER) != text or sets_secret(text)


def masked(text: str) -> str:
    """The text without the passwords in its URLs and after `password=`. References stay."""
    return embedded_secrets.hide(text, unless=_REFERENCE)


def sets_secret(text: str) -> bool:
    """Whether it has a key, or a value under a name such as `password`."""
    values = (value for key, value in _SETTING.findall(text) if _names_secret(key))
    return "PRIVATE KEY" in text or not all(map(_PLACEHOLDER.match, values))


def _names_secret(key: str) -> bool:
    name = key.lower().replace("-", "_")
    return name.endswith("_pass") or (is_sensitive(name) and not name.endswith(_ABOUT_A_SECRET))
