import pytest


def pytest_addoption(parser):
    parser.addoption("--update", action="store_true", help="renew the outputs that pages show")


@pytest.fixture
def update(request):
    return request.config.getoption("--update", default=False)
