"""Tells whether a file of settings or data seems to hold a secret."""

import re

from orchestrator.core.connections import embedded_secrets
from orchestrator.core.connections.sensitive_values import is_sensitive

_KEY_FILES = (".pem", ".key", ".p8", ".ppk", ".env", "netrc", "pgpass", "htpasswd")
# A name and the start of its value, as JSON, YAML, TOML, INI and XML write them.
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]{1,100})(?=["']?[ \t]*[:=>]\s{0,200}["']?([^\s"',]{1,20}))"""
)
# Such a setting says where a secret is, or how it is used.
_ABOUT_A_SECRET = ("_id", "_name", "_path", "_file", "_env", "_type", "_uri", "token_url", "tokens")
_PLACEHOLDER = re.compile(r"\$[{(]|\$[A-Z_]+$|\{\{|<|(?:null|none|true|false|~)\W*$", re.IGNORECASE)


def holds_secret(name: str, text: str) -> bool:
    file = name.rpartition("/")[2].lower()
    if file.endswith(_KEY_FILES) or is_sensitive(file) or "PRIVATE KEY" in text:
        return True
    values = (value for key, value in _SETTING.findall(text) if _names_secret(key))
    return any(not _PLACEHOLDER.match(value) for value in (*values, *embedded_secrets.find(text)))


def _names_secret(key: str) -> bool:
    return is_sensitive(key) and not key.lower().replace("-", "_").endswith(_ABOUT_A_SECRET)
