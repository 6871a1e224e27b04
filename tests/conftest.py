import os
from itertools import count

import pytest
from hypothesis import settings

from tests.calls import ModelCalls
from tests.servers import running

# The tests run in two processes, whose BLAS threads would only fight over the cores.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

_numbers = count()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("shared") / "data") as started:
        yield started
    assert "Traceback" not in started.log.read_text()


@pytest.fixture
def model(server):
    """A name on the shared server that no other test uses."""
    return ModelCalls(server.client, f"m{next(_numbers)}")
