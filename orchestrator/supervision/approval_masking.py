"""Keeping secrets out of what a task asks a person, in a way that the reply can undo."""

import json

from msgspec.structs import replace

from orchestrator.core.runs.approvals import ApprovalRequest, Withheld
from orchestrator.supervision.log_masking import Masker


def masked_request(
    masker: Masker, request: ApprovalRequest
) -> tuple[ApprovalRequest, Withheld | None]:
    """Make the copy of a request that people are shown, and what its reply will lack, if any."""
    labels = _labels(masker, request.options)
    params, secret_defaults = {}, {}
    for name, param in request.params.items():
        # The task checks the answer against the whole schema.
        schema = {k: v for k, v in param.schema.items() if not masker.found_in_json(json.dumps(v))}
        params[name] = replace(param, description=_hidden(masker, param.description), schema=schema)
        if masker.found_in_json(json.dumps(param.default)):
            params[name] = replace(params[name], default=None, is_secret=True)
            secret_defaults[name] = param.default
    defaults = request.defaults and tuple(
        labels.get(each) or masker.hide(each) for each in request.defaults
    )
    shown = replace(
        request,
        subject=masker.hide(request.subject),
        body=_hidden(masker, request.body),
        options=tuple(labels.values()),
        defaults=defaults,
        params=params,
    )
    options = {label: option for option, label in labels.items() if label != option}
    secrets = masker.found_in_json(json.dumps([*options.values(), *secret_defaults.values()]))
    return shown, Withheld(options, secret_defaults, secrets) if options or secrets else None


def _hidden(masker: Masker, text: str | None) -> str | None:
    return text and masker.hide(text)


def _labels(masker: Masker, options: tuple[str, ...]) -> dict[str, str]:
    """The text to show for each option. Those that differ only in a secret are numbered."""
    labels, taken = {}, set(options)
    for option in dict.fromkeys(options):
        label = masked = masker.hide(option)
        number = 1
        while label != option and label in taken:
            number += 1
            label = f"{masked} ({number})"
        taken.add(label)
        labels[option] = label
    return labels
