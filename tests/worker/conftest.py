import pytest

from tests.worker.workers import NEWEST, OLDEST, Workers


@pytest.fixture(scope="session")
def workers(tmp_path_factory):
    started = Workers(tmp_path_factory.mktemp("workers"))
    yield started
    started.close()


@pytest.fixture(params=[OLDEST, NEWEST])
def worker(request, workers):
    return workers.of(request.param)


@pytest.fixture
def newest(workers):
    return workers.of(NEWEST)
