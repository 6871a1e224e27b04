import pickle

import pytest

from linserve.errors import Problem
from linserve_core import fit
from linserve_core.errors import IGNORE_COLUMN, LinserveError, Notice, Remedy

ERROR = LinserveError("invalid_number", "It is text.", "Bill", 3, remedies=[IGNORE_COLUMN])


@pytest.mark.parametrize(
    ("remedy", "sentence"),
    [
        ({"option": "l2"}, "To go on, set `l2`."),
        ({"option": "l2", "value": 0}, "To go on, set `l2` to 0."),
        ({"option": "kind", "value": "lda"}, "To go on, set `kind` to 'lda'."),
        ({"option": "firth", "value": False}, "To go on, set `firth` to false."),
        ({"option": "ignore", "lists_column": True}, "To go on, list it in `ignore`."),
        ({"request": "GET /models"}, "To go on, send GET /models."),
    ],
)
def test_a_remedy_is_worded_from_its_fields(remedy, sentence):
    assert str(Remedy(goal="go on", **remedy)) == sentence
    assert Remedy(goal="go on", **remedy).model_dump() == {"goal": "go on"} | remedy


def test_an_error_keeps_its_remedies_between_processes_and_in_a_failed_job():
    stored = Problem.model_validate_json(Problem.of(ERROR).model_dump_json())
    for copy in (pickle.loads(pickle.dumps(ERROR)), LinserveError(*ERROR.args), stored.as_error()):
        assert vars(copy) == vars(ERROR)
        assert str(copy) == "It is text. To leave the column out, list it in `ignore`."


def test_a_notice_keeps_its_cause_in_step_with_its_message():
    notice = ERROR.as_notice("left_out").prefixed("a.csv: ")
    assert (notice.cause, notice.message) == ("a.csv: It is text.", f"a.csv: {ERROR}")
    assert Notice.model_validate(notice.model_dump(), strict=True) == notice


def test_a_notice_without_remedies_is_stored_as_it_always_was():
    stored = {"code": "leakage", "message": "List it in `ignore`.", "column": None}
    assert Notice.model_validate(stored, strict=True).prefixed("").offering().model_dump() == stored


@pytest.mark.parametrize(
    "option",
    [{"l2": -1}, {"positive": "c"}, {"shrinkage": 0.5}, {"threshold": {"cost": 1}}, {"epochs": 5}],
    ids=str,
)
def test_a_refused_option_is_named_as_data(option):
    with pytest.raises(LinserveError) as refusal:
        fit([[1], [2], [3], [4]], list("abab"), **option)
    assert [refusal.value.option] == list(option)
