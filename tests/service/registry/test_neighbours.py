import sys

import pytest

from linserve.registry.neighbours import Neighbours
from linserve.settings import Settings
from tests.servers import running


@pytest.mark.skipif(sys.platform == "win32", reason="it can't be told there")
def test_a_process_knows_whether_it_is_alone_in_its_data_folder(tmp_path):
    (folder := tmp_path / "data").mkdir()
    neighbours = Neighbours(Settings(data_dir=folder))
    assert not neighbours.may_exist()
    with running(folder) as server:
        assert neighbours.may_exist()
        server.process.kill()
    assert not neighbours.may_exist()
    neighbours.leave()
