"""Logging in, and the users and roles that Airflow has in place of our tokens."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException

from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import Role
from orchestrator.services.access import authentication
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.credentials import WRONG_TOKEN
from orchestrator.web.airflow_api.parameters import convert
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.json_bodies import Body

routes = Routes()


class Login(Body):
    username: str
    password: str


@routes.post("/auth/token", V2, status=201, public=True, prefixed=False)
@routes.post("/auth/token/cli", V2, status=201, public=True, prefixed=False)
def create_token(call: Call) -> Json:
    """The password is a token of ours, and is handed back: revoking it ends this access too."""
    if call.content_type == "application/x-www-form-urlencoded":
        fields = parse_qsl(call.content.decode("latin-1"), keep_blank_values=True)
        login: Login = convert(Login, dict(fields), "body")
    else:
        login = call.body(Login)
    if not (secret := login.password.strip()):
        raise BadInput("Give a token of this cluster as the password.")
    if (caller := authentication.identify_by_token(call.cluster.database, secret)) is None:
        raise HTTPException(401, WRONG_TOKEN)
    caller.require(Role.VIEWER)
    return {"access_token": secret}


routes.unsupported(
    "This is for Airflow's own pages. Ours are at /login; a program uses POST /airflow/auth/token.",
    "GET /auth/login",
    "GET /auth/logout",
    only=V2,
)
routes.unsupported(
    "There are no users, roles or permissions to edit here: access comes with a token, or with a "
    "group at the identity provider. Use `orchestrator tokens`.",
    "GET /permissions",
    *(f"{method} /{kind}" for kind in ("roles", "users") for method in ("GET", "POST")),
    *(f"{m} /{kind}/{{name}}" for kind in ("roles", "users") for m in ("GET", "PATCH", "DELETE")),
    only=V1,
)
