"""Keeping secrets out of what a task asks a person, in a way that the reply can undo."""

from msgspec.structs import replace

from orchestrator.core.runs.approvals import ApprovalRequest, Withheld
from orchestrator.supervision.log_masking import Masker
from orchestrator.supervision.value_masking import masked_form


def masked_request(
    masker: Masker, request: ApprovalRequest
) -> tuple[ApprovalRequest, Withheld | None]:
    """Make the copy of a request that people are shown, and what its reply will lack, if any."""
    labels = _labels(masker, request.options)
    params, secret_defaults = {}, {}
    for name, param in request.params.items():
        params[name] = masked_form(masker, param)
        if masker.found_in(param.default):
            params[name] = replace(params[name], default=None, is_secret=True)
            secret_defaults[name] = param.default
    defaults = request.defaults and tuple(
        labels.get(each) or masker.hide(each) for each in request.defaults
    )
    shown = replace(
        request,
        subject=masker.hide(request.subject),
        body=request.body and masker.hide(request.body),
        options=tuple(labels.values()),
        defaults=defaults,
        params=params,
    )
    options = {label: option for option, label in labels.items() if label != option}
    secrets = masker.found_in([*options.values(), *secret_defaults.values()])
    return shown, Withheld(options, secret_defaults, secrets) if options or secrets else None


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
