"""Calling our Airflow API, with every answer checked against Airflow's OpenAPI file."""

import re
from functools import cache, partialmethod

import jsonschema
import requests
from support.airflow_packages import openapi

METHODS = ("get", "post", "put", "patch", "delete")


def _as_json_schema(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema allows the type null."""
    if isinstance(node, list):
        return [_as_json_schema(each) for each in node]
    if not isinstance(node, dict):
        return node
    # Version 1's `oneOf` lists alternatives that overlap, which its own answers fit twice.
    schema = {"anyOf" if k == "oneOf" else k: _as_json_schema(v) for k, v in node.items()}
    return {"anyOf": [schema, {"type": "null"}]} if schema.pop("nullable", None) is True else schema


@cache
def _document(version):
    return _as_json_schema(openapi(version)) if version == 1 else openapi(version)


@cache
def operations(version):
    """The operations of a version, by method and path below the version's prefix."""
    return {
        (method.upper(), path.removeprefix("/api/v2")): operation
        for path, item in _document(version)["paths"].items()
        for method, operation in item.items()
        if method in METHODS
    }


@cache
def _patterns(version):
    fixed_first = sorted(operations(version), key=lambda key: ["{" in p for p in key[1].split("/")])
    return [
        (key, re.compile(re.sub(r"\{\w+\}", segment, key[1])))
        for segment in ("[^/]+", ".+")
        for key in fixed_first
    ]


@cache
def _validator(version, key, status):
    document = _document(version)
    if status >= 400:
        general = "HTTPValidationError" if status == 422 else "HTTPExceptionResponse"
        schema = {"$ref": f"#/components/schemas/{'Error' if version == 1 else general}"}
    else:
        responses = operations(version)[key]["responses"]
        if key == ("DELETE", "/dags/{dag_id}"):  # which version 2 answers, though its file has 200
            responses = {"204": {}}
        assert str(status) in responses, f"{key} never answers {status} in Airflow"
        schema = responses[str(status)].get("content", {}).get("application/json", {}).get("schema")
    whole = {**(schema or {}), "components": document["components"]}
    return jsonschema.Draft202012Validator(whole, format_checker=jsonschema.FormatChecker(["uuid"]))


class AirflowApi:
    """One version of the API, as one caller. Paths are those below /api/v1 or /api/v2."""

    def __init__(self, cluster, version, token=None):
        self.cluster, self.version = cluster, version
        self.url = f"{cluster.url}/airflow/api/v{version}"
        self.invalid = 400 if version == 1 else 422  # the status for a request of the wrong shape
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.headers["Authorization"] = f"Bearer {token or cluster.token}"

    def using(self, token):
        return AirflowApi(self.cluster, self.version, token)

    def request(self, method, path, body=None, headers=None, **query):
        """Returns the response, whatever its status."""
        options = {"json": body, "params": query, "headers": headers, "timeout": 60}
        response = self._session.request(method, self.url + path, **options)
        assert response.status_code != 500, f"see {self.cluster.folder}/logs"
        patterns = _patterns(self.version)
        key = next(key for key, regex in patterns if key[0] == method and regex.fullmatch(path))
        validator = _validator(self.version, key, response.status_code)
        if response.headers.get("content-type", "").endswith(("/json", "+json")):
            validator.validate(response.json())
        return response

    def call(self, method, path, body=None, *, status=None, **query):
        """Returns the JSON of an answer that has this status, by default any that is a success."""
        response = self.request(method, path, body, **query)
        is_expected = response.status_code == status if status else response.ok
        assert is_expected, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    get = partialmethod(call, "GET")
    post = partialmethod(call, "POST")
    put = partialmethod(call, "PUT")
    patch = partialmethod(call, "PATCH")
    delete = partialmethod(call, "DELETE")
