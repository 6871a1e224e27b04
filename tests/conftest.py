import os
from itertools import count

import pytest
from hypothesis import settings

from tests.calls import ModelCalls
from tests.databases import Postgres, Storage, find_programs
from tests.servers import running

# The tests run in several processes, whose BLAS threads would only fight over the cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Settings that are made in this process would otherwise name the developer's own database.
for name in [name for name in os.environ if name.startswith("LINSERVE_")]:
    if name != "LINSERVE_UNDER_TEST":
        del os.environ[name]

_numbers = count()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=35, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def source_root(tmp_path_factory):
    return tmp_path_factory.mktemp("sources")


@pytest.fixture(scope="session")
def server(tmp_path_factory, source_root):
    data_dir = tmp_path_factory.mktemp("shared") / "data"
    with running(data_dir, LINSERVE_SOURCE_ROOT=str(source_root)) as started:
        yield started
    assert [event for event in started.events() if "exception" in event] == []


@pytest.fixture(scope="session")
def postgres():
    if not find_programs() and "CI" not in os.environ:
        pytest.skip("needs PostgreSQL's server programs")
    with Postgres.running() as started:
        yield started


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_storage(request, tmp_path_factory):
    """Makes an empty database of each kind."""

    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return lambda: Storage(
        tmp_path_factory.mktemp(request.param) / "data", postgres and postgres.new_database()
    )


@pytest.fixture
def model(server):
    """A name on the shared server that no other test uses."""
    return ModelCalls(server.client, f"m{next(_numbers)}")
