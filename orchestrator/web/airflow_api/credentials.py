"""Finding out who sent a request. A cookie never counts, so no other site can send one."""

from base64 import b64decode

from starlette.exceptions import HTTPException
from starlette.requests import Request

from orchestrator.core.permissions import Principal
from orchestrator.services.access import authentication
from orchestrator.services.context import Cluster
from orchestrator.web.airflow_api.versions import V1, Version

WRONG_TOKEN = "The token is unknown, expired or revoked. The password is a token of this cluster."
_NO_TOKEN = "A token is needed: as a bearer token, or as the password of any user name."


def identify(cluster: Cluster, request: Request, version: Version) -> Principal:
    """The statuses are Airflow's. None asks for Basic, which a browser would then remember."""
    if not (secret := _secret_of(request)):
        raise HTTPException(
            403 if version is V1 else 401, _NO_TOKEN, {"WWW-Authenticate": "Bearer"}
        )
    if (caller := authentication.identify_by_token(cluster.database, secret)) is None:
        raise HTTPException(403, WRONG_TOKEN)
    return caller


def _secret_of(request: Request) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip() if scheme.lower() == "bearer" else ""
    try:
        return b64decode(value).decode("latin-1").partition(":")[2]
    except ValueError:
        return ""
