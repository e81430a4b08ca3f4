"""Every environment variable of ours, declared once: its name, default, help and secrecy.

Messages and help texts name a variable through its `Setting`, `up` builds the environments of its
services from them, and a worker keeps the secret ones from tasks. docs/settings.md lists them.

Each Python that a task starts imports this module, so it must import next to nothing.
"""

import os

from orchestrator.core import limits
from orchestrator.core.errors import BadInput


class Setting:
    """One environment variable. In a formatted string it stands for its name."""

    def __init__(
        self, name: str, help: str, *, default: str = "", secret: bool = False, hint: str = ""
    ) -> None:
        """`hint` completes "Set NAME, …" for someone who has left out a value that is required."""
        self.name, self.help, self.default, self.secret = name, help, default, secret
        self._hint = hint

    def __str__(self) -> str:
        return self.name

    def is_set(self) -> bool:
        return bool(os.environ.get(self.name))

    def get(self) -> str:
        """Return the value, or the default if the variable is missing or empty."""
        return os.environ.get(self.name) or self.default

    def require(self) -> str:
        """Return the value without surrounding white space, or raise BadInput if there is none."""
        if value := self.get().strip():
            return value
        raise BadInput(f"Set {self}, {self._hint}.")


DEFAULT_LEASE_SECONDS = 30.0

# What people set.

DATABASE_URL = Setting(
    "ORCHESTRATOR_DATABASE_URL",
    "For servers and coordinators, the database: `postgresql://user:password@host/database`",
    secret=True,
    hint="such as postgresql://USER:PASSWORD@HOST/NAME",
)
BROKER_URL = Setting(
    "ORCHESTRATOR_BROKER_URL",
    "The cluster's Redis: `redis://:password@host/0`, `rediss://…` for TLS, or `sentinel://…`",
    secret=True,
    hint="such as redis://:PASSWORD@HOST:6379/0",
)
SECRET_KEY = Setting(
    "ORCHESTRATOR_SECRET_KEY",
    "The key that encrypts stored secrets: the output of `orchestrator keygen`, "
    "the same for every server",
    secret=True,
    hint="to the cluster's key, which `orchestrator keygen` makes",
)
PUBLIC_URL = Setting(
    "ORCHESTRATOR_PUBLIC_URL",
    "The server's address as users see it, for links in emails and for single sign-on. "
    "The server serves under its path. With `https://`, the login cookie is `Secure`",
    default="http://127.0.0.1:8080",
)
URL = Setting(
    "ORCHESTRATOR_URL",
    "The server that workers, Flower and client commands talk to. Without it, commands use the "
    "cluster of `up`. A worker takes several, separated by commas",
    hint="to the server's address, such as https://HOST",
)
TOKEN = Setting(
    "ORCHESTRATOR_TOKEN",
    "The token that a worker or a client command sends. Without it, commands use the login that "
    "`orchestrator login` has saved",
    secret=True,
    hint="to the output of `orchestrator tokens create NAME --role worker`",
)
HOME = Setting(
    "ORCHESTRATOR_HOME",
    "A writable folder. A worker caches bundles and their environments there, "
    "and `up` keeps its data there",
    default="~/.orchestrator",
)
LEASE_SECONDS = Setting(
    "ORCHESTRATOR_LEASE_SECONDS",
    "How long a worker that has gone silent keeps its tasks, from 3 to 3600",
    default=f"{DEFAULT_LEASE_SECONDS:g}",
)
LISTENER_SECONDS = Setting(
    "ORCHESTRATOR_LISTENER_SECONDS",
    "On a worker, how long one call of a listener may take, up to 120",
    default="30",
)
LOG_FORMAT = Setting(
    "ORCHESTRATOR_LOG_FORMAT",
    "The format of a service's log: `text`, or `json` for one JSON object a line",
    default="text",
)
FLOWER_AUTH = Setting(
    "ORCHESTRATOR_FLOWER_AUTH",
    "Flower's own login, for a cluster without single sign-on, as `user:password`. "
    "With none, Flower logs a made-up password",
    secret=True,
)
FLOWER_BASIC_AUTH = Setting(
    "FLOWER_BASIC_AUTH",
    f"Flower's own setting, used if `{FLOWER_AUTH}` is not set: logins with commas between them",
    secret=True,
)
FLOWER_URL = Setting(
    "ORCHESTRATOR_FLOWER_URL",
    "Flower's address as users see it, if not port 5555 of the server's host. "
    "The server links and sends logins there, and Flower serves under its path",
)
FLOWER_URL_PREFIX = Setting(
    "FLOWER_URL_PREFIX", "Flower's own setting for the path under which a proxy serves it"
)
OIDC_ISSUER = Setting(
    "ORCHESTRATOR_OIDC_ISSUER",
    "The URL of the OpenID provider through which people log in. Without it they use tokens",
    hint="such as https://login.example.com",
)
OIDC_CLIENT_ID = Setting(
    "ORCHESTRATOR_OIDC_CLIENT_ID",
    "The id under which the provider knows this cluster",
    hint="to the id that the provider gave this cluster",
)
OIDC_CLIENT_SECRET = Setting(
    "ORCHESTRATOR_OIDC_CLIENT_SECRET",
    "The secret that goes with that id",
    secret=True,
    hint="to the secret that the provider gave this cluster",
)
OIDC_ROLES = Setting(
    "ORCHESTRATOR_OIDC_ROLES",
    "The role that each of the provider's groups gives, and perhaps in which team",
    hint="such as platform=admin,sales-eng=operator:sales,staff=viewer",
)
OIDC_GROUPS_CLAIM = Setting(
    "ORCHESTRATOR_OIDC_GROUPS_CLAIM", "The claim that lists a person's groups", default="groups"
)
OIDC_SCOPES = Setting(
    "ORCHESTRATOR_OIDC_SCOPES",
    "The scopes to ask for, if not `openid profile email`, and `groups` where that is offered",
)

# What we set for the processes that run user code.

# Secret, as a worker that a task has started must not pass that task's key on to its own tasks.
TASK = Setting(
    "ORCHESTRATOR_TASK",
    "Lets a program that a task starts import `airflow`, and ask the worker as that task",
    secret=True,
)
TASK_PYTHON = Setting(
    "ORCHESTRATOR_TASK_PYTHON", "The Python that runs a task's calls of the `airflow` command"
)
BYTECODE_CACHE = Setting(
    "ORCHESTRATOR_BYTECODE_CACHE", "The folder in which compiled DAG files are kept"
)
RELATIVE_READS = Setting(
    "ORCHESTRATOR_RELATIVE_READS",
    "Under `check` and `run`: a file that collects the paths read from the current folder",
)
TERMINAL = Setting(
    "ORCHESTRATOR_TERMINAL",
    "Under `run`, `tasks test` and `tasks replay`: lets a debugger borrow the command's terminal",
    secret=True,
)
POST_MORTEM = Setting("ORCHESTRATOR_POST_MORTEM", "Set by `--pdb`: a task stops where it fails")
TEST_PACKAGES = Setting(
    "ORCHESTRATOR_TEST_PACKAGES",
    "Under the pytest plugin: tells the workers of pytest-xdist where the requirements are",
)

ALL = tuple(value for value in list(globals().values()) if isinstance(value, Setting))


def secret_values() -> set[str]:
    """Return the values that the secret settings have in this process."""
    return {setting.get() for setting in ALL if setting.secret and setting.is_set()}


def listener_seconds() -> float:
    text = LISTENER_SECONDS.get()
    try:
        if 0 < float(text) <= limits.LISTENER_SECONDS:
            return float(text)
    except ValueError:
        pass
    raise BadInput(
        f"{LISTENER_SECONDS} must be above 0 and at most {limits.LISTENER_SECONDS}, not {text!r}."
    )


def lease_seconds() -> float:
    text = LEASE_SECONDS.get()
    shortest, longest = limits.LEASE_SECONDS
    try:
        if shortest <= float(text) <= longest:
            return float(text)
    except ValueError:
        pass
    raise BadInput(f"{LEASE_SECONDS} must be a number from {shortest} to {longest}, not {text!r}.")
