"""Checking an ID token, and reading from its claims who someone is."""

from typing import Any

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from orchestrator.config import settings
from orchestrator.core.errors import Forbidden
from orchestrator.services.access.people import Identity

Claims = dict[str, Any]

# Only with these does a signature prove that the provider made it.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ALGORITHMS += ["EdDSA", "Ed25519"]
_CLOCK_SKEW_SECONDS = 60


def verify(token: str, keys: Any, *, issuer: str, client_id: str, nonce: str) -> Claims:
    """Return the claims of a token that one of the `keys` signed for this login.

    `keys` is the provider's JWK set. Raises Forbidden.
    """
    expected = jwt.JWTClaimsRegistry(
        leeway=_CLOCK_SKEW_SECONDS,
        iss={"essential": True, "value": issuer},
        aud={"essential": True, "value": client_id},
        nonce={"essential": True, "value": nonce},
        azp={"value": client_id},
        sub={"essential": True},
        exp={"essential": True},
        iat={"essential": True},
    )
    registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
    try:
        claims = jwt.decode(token, KeySet.import_key_set(keys), registry=registry).claims
        expected.validate(claims)
    except (JoseError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise Forbidden(f"The provider's ID token was refused ({error}).") from None
    if isinstance(claims["aud"], list) and len(claims["aud"]) > 1 and "azp" not in claims:
        raise Forbidden("The provider's ID token was refused (it is for other clients too).")
    return claims


def is_complete(claims: Claims) -> bool:
    """Whether the claims have the groups and a name. Some providers keep those for userinfo."""
    has_name = "email" in claims or "preferred_username" in claims
    return has_name and claims.get(settings.OIDC_GROUPS_CLAIM.get()) is not None


def identity_of(claims: Claims) -> Identity:
    """Read the name and the groups, or raise Forbidden if the provider has withheld the groups."""
    groups_claim = settings.OIDC_GROUPS_CLAIM.get()
    if claims.get("email_verified") in (False, "false"):  # anyone may have typed it in
        claims = claims | {"email": None}
        if "@" in str(claims.get("preferred_username")):  # and this would pass for an address
            claims = claims | {"preferred_username": None}
    found = claims.get(groups_claim)
    if found is None and groups_claim in (claims.get("_claim_names") or ()):
        raise Forbidden(
            "You are in more groups than the provider will list. Ask its admin to have it send "
            "only the groups that are assigned to this application."
        )
    groups = found if isinstance(found, list) else [found]
    subject = str(claims["sub"])
    names = (claims.get("email"), claims.get("preferred_username"), subject)
    name = next((n for n in names if isinstance(n, str) and n and n.isprintable()), ascii(subject))
    return Identity(subject, name, tuple(group for group in groups if isinstance(group, str)))
