import threading

import pytest
from threadpoolctl import ThreadpoolController

from linserve_core import parallel


@pytest.mark.parametrize(("stated", "n_threads"), [("", 4), ("2", 2)])
def test_where_no_blas_can_be_seen_the_cores_are_still_used(monkeypatch, stated, n_threads):
    monkeypatch.setattr(ThreadpoolController, "info", lambda _: [])
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", stated)
    monkeypatch.setattr(parallel, "_blas", parallel._blas.__wrapped__)
    together = threading.Barrier(n_threads, timeout=10)

    def work(_):
        together.wait()
        return threading.get_ident()

    assert len(set(parallel.in_lanes(work, range(8)))) == n_threads
