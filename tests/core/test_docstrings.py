import doctest

import pytest

import linserve_core
from linserve_core import model


@pytest.mark.parametrize("module", [linserve_core, model])
def test_the_examples_give_what_is_shown(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
