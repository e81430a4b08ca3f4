"""What `resources` and `executor_config` ask for, and which of their parts do nothing."""

from types import SimpleNamespace as Model

import pytest

from orchestrator.authoring.tasks.resources import Resources, ignored_parts, memory_wanted
from orchestrator.core.limits import MB
from orchestrator.core.spec.sizes import parse_quantity, parse_size


def pod(*containers, **spec):
    return {"pod_override": Model(metadata=None, spec=Model(containers=list(containers), **spec))}


def container(name="base", image=None, **resources):
    return Model(name=name, image=image, resources=Model(**resources))


def old_style(**values):
    return {"KubernetesExecutor": values}


@pytest.mark.parametrize(
    ("name", "value", "size", "is_request", "ignored"),
    [
        ("resources", {"ram": 300}, 300 * MB, False, []),
        ("resources", {"ram": 1.5, "cpus": 2, "gpus": 1}, 1.5 * MB, False, ["cpus", "gpus"]),
        ("resources", {"ram": 0}, 0, False, []),
        ("resources", Resources(), 0, False, []),
        ("resources", Resources(cpus=4), 0, False, ["cpus"]),
        ("resources", Resources(ram=512, disk=9), 512 * MB, False, ["disk"]),
        ("resources", "large", 0, False, [""]),
        ("executor_config", old_style(limit_memory="1G", image="x"), 10**9, False, ["image"]),
        ("executor_config", old_style(request_memory="1Gi"), 2**30, True, ["request_memory"]),
        (
            "executor_config",
            old_style(resources={"requests": {"memory": "1Mi"}}, limit_memory="2Mi"),
            *(2 * MB, False, ["resources"]),
        ),
        ("executor_config", pod(container(limits={"memory": "64Mi"})), 64 * MB, False, []),
        (
            "executor_config",
            pod(
                container("proxy", limits={"memory": "8Mi"}),
                container(image="x", limits={"memory": "64Mi", "cpu": 1}),
                node_selector={"a": "b"},
            ),
            *(64 * MB, False),
            ["containers[0]", "image", "resources.limits.cpu", "pod_override.spec.node_selector"],
        ),
        (
            "executor_config",
            {
                "pod_override": {
                    "spec": {"containers": [{"resources": {"limits": {"memory": 1e9}}}]}
                }
            },
            *(10**9, False, []),
        ),
        ("executor_config", pod(), 0, False, ["pod_override"]),
        ("executor_config", {"pod_template_file": "a.yaml"}, 0, False, ["pod_template_file"]),
    ],
)
def test_the_amount_is_found_and_the_rest_is_named(name, value, size, is_request, ignored):
    wanted = memory_wanted(Model(**{"resources": None, "executor_config": {}, name: value}))
    assert (wanted.size, wanted.is_request) == (size, is_request)
    assert ignored_parts(name, value) == ignored


def test_a_limit_goes_before_a_request_and_then_executor_config_before_resources():
    for key, expected in (("limit_memory", 9 * MB), ("request_memory", 5 * MB)):
        task = Model(resources={"ram": 5}, executor_config=old_style(**{key: "9Mi"}))
        assert memory_wanted(task).size == expected


def test_the_flag_counts_in_powers_of_1024_and_kubernetes_by_its_own_units():
    assert {parse_size(text) for text in ("2G", "2g", "2Gi", "2GB", "2 GiB", "2048M")} == {2**31}
    assert {parse_quantity(text) for text in ("2G", "2000M", "2e9", "2000000000")} == {2 * 10**9}
    assert parse_quantity("1.5Gi") == parse_size("1.5G") == 1536 * MB


@pytest.mark.parametrize("parse", [parse_size, parse_quantity])
@pytest.mark.parametrize("text", ["", "G", "-1G", "512", "1X", "nan", "1G1", "9" * 30, "9" * 9000])
def test_a_malformed_size_is_refused(parse, text):
    with pytest.raises(ValueError, match=r"no size|a unit|any machine"):
        parse(text)
