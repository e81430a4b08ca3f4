"""A secret is found again in what an XCom backend gives back, though it has changed the rest."""

import json
from datetime import date
from uuid import UUID

import pytest

from orchestrator.authoring import current
from orchestrator.authoring.context import xcom_secrets
from orchestrator.protocol.questions import ListSecrets


class Knowing:
    def __init__(self, secret):
        self.secret, self.masked = secret, set()

    def ask(self, question):
        if isinstance(question, ListSecrets):
            return [self.secret]
        return self.masked.update(question.secrets)


@pytest.mark.parametrize("beside", [UUID(int=1), date(2024, 1, 1)])
@pytest.mark.parametrize("letter", "!z")
def test_a_backend_may_turn_other_values_into_text_of_the_same_length(beside, letter):
    value = [beside, secret := letter * len(str(beside))]
    with current.using(supervisor=(supervisor := Knowing(secret))):
        places = xcom_secrets.places_in(value)
        xcom_secrets.mask_at(places, json.loads(json.dumps(value, default=str)))
    assert secret in supervisor.masked
