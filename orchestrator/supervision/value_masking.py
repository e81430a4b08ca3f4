"""Masking secrets in the XComs, conf and specs that user code hands over, for people to see."""

import json
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace

from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.connections.sensitive_values import is_sensitive
from orchestrator.core.records import AssetUpdate
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.dag import DagSpec, ParamSpec, TaskSpec
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.cluster.attempts import MaskedValue
from orchestrator.supervision.log_masking import Masker

_NO_COINCIDENCE = 10  # characters. A shorter secret may be a common word, such as "postgres"


def masked_xcom(masker: Masker, key: str, encoded: str) -> MaskedValue | None:
    """Make the copy of an XCom that people are shown. None if it holds no secret."""
    if not (found := masker.found_in_json(encoded) + masker.found_in(key)):
        return None
    shown = xcom_codec.encode(_masked(masker, xcom_codec.to_plain(encoded)))
    return MaskedValue(shown, _also_decoded(found))


def masked_conf(masker: Masker, conf: dict[str, Any]) -> MaskedValue | None:
    """Make the copy of a run's conf that people are shown. None if it holds no secret."""
    if not (found := masker.found_in(conf)):
        return None
    return MaskedValue(json.dumps(_masked(masker, conf)), _also_decoded(found))


def masked_report(masker: Masker, report: LoadReport) -> LoadReport:
    """Mask, in its docs, params and messages, the secrets that a file was given as it loaded.

    A task takes its params from its own load of the file, and checks them against all of a schema.
    """

    def hide(text: str | None) -> str | None:
        return text and masker.hide(text)

    def masked_param(param: ParamSpec) -> ParamSpec:
        if masker.found_in(param.default):
            param = replace(param, default=_masked(masker, param.default), is_secret=True)
        return masked_form(masker, param)

    def masked_task(task: TaskSpec) -> TaskSpec:
        if not (task.doc or task.plain_docs):
            return task
        return replace(task, doc=hide(task.doc), plain_docs=_masked(masker, task.plain_docs))

    def masked_dag(spec: DagSpec) -> DagSpec:
        return replace(
            spec,
            tasks=tuple(map(masked_task, spec.tasks)),
            groups=tuple(
                replace(g, doc=hide(g.doc), tooltip=masker.hide(g.tooltip)) for g in spec.groups
            ),
            params={name: masked_param(param) for name, param in spec.params.items()},
            assets=tuple(replace(a, extra=_masked(masker, a.extra)) for a in spec.assets),
            description=hide(spec.description),
            doc=hide(spec.doc),
            details=replace(
                spec.details,
                default_args=_masked(masker, spec.details.default_args),
                owner_links=_masked(masker, spec.details.owner_links),
                template_searchpath=tuple(map(masker.hide, spec.details.template_searchpath)),
            ),
        )

    errors = tuple(replace(error, message=masker.hide(error.message)) for error in report.errors)
    warnings = tuple(replace(each, message=masker.hide(each.message)) for each in report.warnings)
    refused = tuple(_secrets_in_uris(masker, report.dags))
    dags = () if refused else tuple(map(masked_dag, report.dags))
    return replace(report, dags=dags, errors=errors + refused, warnings=warnings)


def masked_form(masker: Masker, param: ParamSpec) -> ParamSpec:
    """Mask a param's description, and leave out the keywords of its schema that hold a secret.

    Its task checks a value against the whole schema.
    """
    schema = {keyword: rule for keyword, rule in param.schema.items() if not masker.found_in(rule)}
    description = param.description and masker.hide(param.description)
    return replace(param, schema=schema, description=description)


def _secrets_in_uris(masker: Masker, specs: Iterable[DagSpec]) -> Iterator[LoadError]:
    """Refuse each secret that cannot be masked, since an asset's URI is what identifies it."""
    for spec in specs:
        awaited = keys_in(spec.schedule.assets) if spec.schedule.assets else ()
        uris = {*(asset.uri for asset in spec.assets), *(k.partition(":")[2] for k in awaited)}
        for uri in sorted(uri for uri in uris if _has_secret_query(masker, uri)):
            message = (
                f"The URI {masker.hide(uri)} holds a secret, which everyone who reads the DAG "
                "would see. Leave it out, and read it in the task."
            )
            yield LoadError(spec.file, spec.line, message)


def _has_secret_query(masker: Masker, uri: str) -> bool:
    return any(
        is_sensitive(name) or len(secret) >= _NO_COINCIDENCE
        for name, value in parse_qsl(uri.partition("?")[2])
        for secret in masker.found_in(value)
    )


def with_secrets(masker: Masker, update: AssetUpdate, of_conf: Iterable[str]) -> AssetUpdate:
    """Note the secrets in an asset update, as the tasks that read it may print it."""
    named = [update.name, update.uri]  # as a task may make them for an alias
    found = [*masker.found_in_json(update.extra), *masker.found_in(named), *of_conf]
    return replace(update, secrets=tuple(_also_decoded(found)))


def _also_decoded(secrets: list[str]) -> list[str]:
    """Add the URL-decoded spelling of each, as the next task may take a URL apart."""
    return sorted({*secrets, *map(unquote, secrets)})


def _masked(masker: Masker, value: Any) -> Any:
    """Mask a JSON value. A number is hidden only if all of it is a secret."""
    if isinstance(value, dict):
        return {masker.replace(key): _masked(masker, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(masker, item) for item in value]
    if isinstance(value, str):
        return masker.replace(value)
    return MASK if type(value) is int and masker.replace(str(value)) == MASK else value
