import pytest
from support.airflow_api import AirflowApi


@pytest.fixture(scope="session")
def v1(cluster):
    return AirflowApi(cluster, 1)


@pytest.fixture(scope="session")
def v2(cluster):
    return AirflowApi(cluster, 2)


@pytest.fixture(scope="session", params=["v1", "v2"])
def api(request):
    """Each version in turn."""
    return request.getfixturevalue(request.param)
