"""The masked sum, the file, and the clearing up."""

import math
import os
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linserve.federation import protocol
from linserve.federation.job_folder import JobFolder, sweep
from linserve.federation.members import read_federation
from linserve.settings import Settings
from linserve_core.errors import LinserveError
from tests.servers import LINSERVE, environment

SITE = f'[sites.a]\npublic_key = "{"ab" * 32}"\n'


def answers(numbers, requests):
    pairs = {str(site): protocol.fresh_keys() for site in range(len(numbers))}
    keys = {site: public for site, (_, public) in pairs.items()}
    return [
        protocol.masked(np.array(own), request, site, pairs[site][0], keys)
        for site, own, request in zip(pairs, numbers, requests, strict=True)
    ]


@given(st.lists(st.lists(st.floats(-1e36, 1e36), min_size=4, max_size=4), min_size=3, max_size=6))
def test_the_total_is_the_exact_sum_and_needs_every_site(numbers):
    masked = answers(numbers, [b"round"] * len(numbers))
    exact = [math.fsum(own) for own in zip(*numbers, strict=True)]
    assert protocol.total(masked) == pytest.approx(exact, rel=1e-15, abs=1e-37)
    assert protocol.total(masked[1:]) is None


def test_the_most_sites_with_the_largest_numbers_do_not_wrap_round():
    largest = [np.nextafter(2.0**121, 0), -np.nextafter(2.0**121, 0)]
    masked = answers([largest] * protocol.MOST_SITES, [b""] * protocol.MOST_SITES)
    assert protocol.total(masked).tolist() == [protocol.MOST_SITES * own for own in largest]
    for number in (2.0**121, -np.inf, np.nan):
        with pytest.raises(OverflowError):
            answers([[number]], [b""])


def test_masks_do_not_cancel_if_one_site_was_asked_something_else():
    assert protocol.total(answers([[5.0], [0.0], [0.0]], [b"sum", b"zero", b"zero"])) is None


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (SITE + 'url = "http://north.example"', "sites.a.url: beyond this machine"),
        (SITE + 'url = "http://localhost@north.example"', "must be HTTPS"),
        (SITE + 'url = "ftp://localhost"', "sites.a.url"),
        (SITE.replace("ab", "…"), "sites.a.public_key"),
        (SITE + SITE.replace(".a", ".b"), "the same public_key"),
        (SITE + '[shares.s]\nsource = ""\ncolumns = []\nsites = ["b"]\ncoordinators = []', "'b'"),
        (SITE + "min_rows = 1", "sites.a.min_rows: there is no such key"),
        ("[sites", "not TOML"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place(tmp_path, text, fault):
    (file := tmp_path / "federation.toml").write_text(text, "utf-8")
    with pytest.raises(LinserveError, match=fault):
        read_federation(Settings(federation=file))


def test_a_site_has_one_key_and_only_its_public_half_is_printed(tmp_path):
    variables = environment(tmp_path / "new")
    first, second = (subprocess.check_output([LINSERVE, "site-key"], env=variables) for _ in "12")
    assert (first, len(bytes.fromhex(first.decode()))) == (second, 32)
    assert (tmp_path / "new/site.key").stat().st_mode & 0o077 == 0


def test_an_abandoned_jobs_rows_are_deleted(tmp_path):
    old, new = JobFolder(tmp_path, "old"), JobFolder(tmp_path, "new")
    for folder in (old, new):
        assert (folder.claim("opened"), folder.claim("opened")) == (True, False)
        folder.private.mkdir()
    os.utime(old.private.parent, (0, 0))
    sweep(tmp_path)
    assert (old.private.exists(), new.private.exists()) == (False, True)
