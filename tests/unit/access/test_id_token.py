"""Only an ID token that the provider signed, for us and for this login, is believed."""

import base64
import json
import time

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey, RSAKey

from orchestrator.core.errors import Forbidden
from orchestrator.web.auth import id_token

KEY, FORGERS_KEY = (RSAKey.generate_key(2048, {"kid": "one"}) for _ in range(2))
CURVE = ECKey.generate_key("P-256", {"kid": "two"})
SHARED = OctKey.generate_key(256, {"kid": "shared"})
KEYS = {"keys": [*KeySet([KEY, CURVE]).as_dict(private=False)["keys"], SHARED.as_dict(True)]}
EXPECTED = {"issuer": "https://id.test", "client_id": "orchestrator", "nonce": "once"}


def claims(**changes):
    now = int(time.time())
    usual = {"iss": "https://id.test", "aud": "orchestrator", "nonce": "once", "sub": "17"}
    found = usual | {"iat": now, "exp": now + 300} | changes
    return {name: value for name, value in found.items() if value is not None}


def signed(key=KEY, alg="RS256", **changes):
    return jwt.encode({"alg": alg, "kid": key.kid}, claims(**changes), key)


def test_a_true_token_is_accepted():
    tokens = (
        signed(),
        signed(CURVE, "ES256"),
        signed(aud=["orchestrator"]),
        signed(aud=["other", "orchestrator"], azp="orchestrator"),
        signed(iat=int(time.time()) + 20),  # the provider's clock is ahead
    )
    assert [id_token.verify(token, KEYS, **EXPECTED)["sub"] for token in tokens] == ["17"] * 5


@pytest.mark.parametrize(
    "changes",
    [
        *({name: None} for name in ("iss", "aud", "nonce", "sub", "iat", "exp")),
        {"iss": "https://id.test.other.test"},
        {"aud": "orchestrator-staging"},
        {"aud": []},
        {"aud": ["other", "orchestrator"]},
        {"azp": "other"},
        {"nonce": "twice"},
        {"sub": ""},
        {"exp": 1_700_000_000},
        {"exp": "never"},
        {"nbf": 2**40},
    ],
    ids=str,
)
def test_a_token_for_anything_else_is_refused(changes):
    with pytest.raises(Forbidden, match="ID token was refused"):
        id_token.verify(signed(**changes), KEYS, **EXPECTED)


def test_a_token_without_the_providers_signature_is_refused():
    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    header, _, signature = signed().split(".")
    for token in (
        signed(FORGERS_KEY),
        signed(ECKey.generate_key("P-256", {"kid": "unknown"}), "ES256"),
        signed(SHARED, "HS256"),
        f"{part({'alg': 'none', 'kid': 'one'})}.{part(claims())}.",
        f"{header}.{part(claims(sub='1'))}.{signature}",
        f"{part([])}.{part([])}.{signature}",
        *("", "a.b.c", "ü"),
    ):
        with pytest.raises(Forbidden, match="ID token was refused"):
            id_token.verify(token, KEYS, **EXPECTED)


@pytest.mark.parametrize(
    ("given", "name", "groups"),
    [
        ({"email": "a@x.test", "preferred_username": "a", "groups": ["b", 1]}, "a@x.test", ("b",)),
        ({"email": "a@x.test", "email_verified": False, "preferred_username": "a"}, "a", ()),
        ({"email_verified": False, "preferred_username": "b@x.test"}, "17", ()),
        ({"email": "a\nb", "groups": "Sales, EU"}, "17", ("Sales, EU",)),
    ],
)
def test_the_name_and_the_groups_are_read(given, name, groups):
    assert id_token.identity_of(claims(**given)) == ("17", name, groups)


def test_another_claim_can_stand_for_the_groups(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_OIDC_GROUPS_CLAIM", "email")
    given = claims(email="a@x.test", groups=["b"])
    assert id_token.identity_of(given).groups == ("a@x.test",)
    assert id_token.identity_of(given | {"email_verified": False}).groups == ()


def test_groups_that_were_left_out_for_their_number_are_explained():
    with pytest.raises(Forbidden, match="more groups than"):
        id_token.identity_of(claims(_claim_names={"groups": "src1"}))
