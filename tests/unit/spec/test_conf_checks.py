import pytest

from orchestrator.authoring.exceptions import ParamValidationError
from orchestrator.authoring.params import Param, ParamsDict
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.params import check_conf

PARAMS = {
    "rows": Param(10, type="integer", minimum=1),
    "day": Param(type="string", format="date"),
    "free": "anything",
}


def test_a_conf_that_fits_is_let_through_with_keys_of_its_own():
    conf = {"day": "2024-02-29", "free": 3, "other": []}
    check_conf(ParamsDict(PARAMS).to_specs(), conf)
    params = ParamsDict(PARAMS)
    params.update(conf)
    assert params.validate() == {"rows": 10, **conf}


@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ({}, "'day' has no default"),
        ({"day": "2023-02-29"}, "'day' is not valid"),
        ({"day": "2024-01-01", "rows": 0}, "'rows'.*minimum"),
    ],
)
def test_a_conf_that_breaks_a_param_is_refused_by_its_name(conf, cause):
    with pytest.raises(BadInput, match=cause):
        check_conf(ParamsDict(PARAMS).to_specs(), conf)


def test_a_time_needs_no_offset():
    check_conf(ParamsDict({"at": Param("2024-01-01T10:00:00", format="date-time")}).to_specs(), {})
    assert Param("2024-01-01 10:00:00", format="date-time").resolve() == "2024-01-01 10:00:00"


def test_a_wrong_schema_is_bad_input():
    with pytest.raises(BadInput, match="schema is wrong"):
        check_conf(ParamsDict({"n": Param(1, type="int")}).to_specs(), {})


def test_a_schema_cannot_load_another_document(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    param = Param(1, schema={"$ref": (tmp_path / "schema.json").as_uri()})
    with pytest.raises(BadInput, match="not part of it"):
        check_conf({"n": param.to_spec()}, {})


def test_setting_a_value_checks_it_and_leaves_other_holders_of_the_param_alone():
    params = ParamsDict(PARAMS)
    with pytest.raises(ParamValidationError, match="'rows'"):
        params["rows"] = "many"
    params["rows"] = 2
    assert (params["rows"], ParamsDict(PARAMS)["rows"]) == (2, 10)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("date-time", "2024-03-05T10:00:00.5+01:00", "yesterday"),
        ("date-time", "2024-03-05t10:00:00z", "2024-03-05"),
        ("date-time", "2024-02-29T10:00", "2023-02-29T10:00:00Z"),
        ("duration", "P1Y2M3DT4H5M6.5S", "15M"),
        ("duration", "P2W", "PT"),
        ("time", "03:04:05", "24:00:00"),
        ("email", "a@example.com", "a"),
        ("idn-hostname", "example.com", "-a-"),
        ("ipv4", "10.0.0.1", "10.0.0"),
        ("ipv6", "::1", "1"),
        ("regex", "a+", "("),
        ("uuid", "00000000-0000-0000-0000-000000000000", "0"),
    ],
)
def test_every_format_that_airflow_checks_is_checked(kind, good, bad):
    params = {"value": Param(type="string", format=kind).to_spec()}
    check_conf(params, {"value": good})
    with pytest.raises(BadInput, match=f"is not a '{kind}'"):
        check_conf(params, {"value": bad})
