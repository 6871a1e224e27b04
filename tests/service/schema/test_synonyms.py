"""A blank, a yes and a no score alike, whichever system wrote them."""

from itertools import product

import pytest

from linserve.readers.spelling import Vocabulary
from tests.calls import estimates, ok, problem, warned
from tests.files import NAMES, as_csv, customers, sheets

PAIRS = [(True, False), ("TRUE", "FALSE"), ("Yes", "No"), ("Y", "N"), ("t", "f"), (1, 0)]


def members(pair):
    return [{"member": pair[n % 3 == 0], "y": pair[n % 3 == 0 or n % 4 == 0]} for n in range(24)]


def as_file(records):
    return as_csv([list(records[0]), *(record.values() for record in records)])


@pytest.mark.parametrize("trained", PAIRS)
def test_yes_and_no_carry_from_training_to_scoring(model, trained):
    model.train(as_file(members(trained)), target="y")
    expected = ok(model.post("metrics", as_file(members(trained))))
    scores = model.score(as_file(members(trained)))["probabilities"]
    assert scores[0] != scores[1]
    for pair, send in product(PAIRS, [as_file, lambda rows: {"rows": rows}]):
        assert model.score(send(members(pair)))["probabilities"] == scores
        assert ok(model.post("metrics", send(members(pair))))["log_loss"] == expected["log_loss"]


@pytest.mark.parametrize(
    ("levels", "text", "found"),
    [
        (["M", "F"], "false", None),
        (["T", "N"], "true", None),
        (["0", "1", "2"], "true", None),
        (["No", "No internet service", "Yes"], "true", "Yes"),
        (["No", "No internet service", "Yes"], "1", None),
        (["Yes", ""], "1.0", "Yes"),
        (["Yes", ""], "false", None),
        (["a", "NA"], "", "NA"),
        (["a", ""], "n/a", ""),
        (["a", "NA", ""], "NA", "NA"),
        (["a", "NA", "?"], "", None),
        (["EMEA", "NA"], "", None),
        (["DE", "NA", "ZA"], "", None),
        (["a", "None"], "", None),
        (["K", "Na"], "", None),
    ],
)
def test_a_word_stands_for_a_level_only_where_that_is_plain(levels, text, found):
    assert Vocabulary(levels).find(text) == found


def test_f_is_not_false_where_it_may_be_female(model):
    model.train("female,y\n0,a\n1,b\n", target="y")
    problem(model.post("predict", "female\nF\n"), 422, "invalid_number")


def test_true_is_no_amount(model):
    model.train("share,y\n0,a\n0.5,a\n1,b\n", target="y")
    problem(model.post("predict", {"rows": [[True]]}), 422, "invalid_number")


@pytest.mark.parametrize("trained", ["NA", "", "?", "#N/A"])
def test_a_blank_level_scores_alike_however_it_is_written(model, trained):
    rows = [
        [trained if left == "yes" and age % 2 else plan, left] for age, _, plan, left in customers()
    ]
    model.train(as_csv([["plan", "y"], *rows]), target="y")
    scores = model.score({"rows": [[None], ["NA"], ["?"], ["NULL"], ["new"]]})
    *blanks, unseen = scores["probabilities"]
    assert blanks == [blanks[0]] * 4 != [unseen] * 4


@pytest.mark.parametrize("save", [as_csv, lambda rows: sheets(Data=rows)])
def test_excels_errors_are_blanks(model, save):
    def table(*cells):
        return save([NAMES, *customers(), *([30, cell, cell, "no"] for cell in cells)])

    expected = estimates(model.train(table(None, None, None), target="left"))
    body = table("#DIV/0!", "#VALUE!", "#WERT!")
    assert estimates(model.train(body, target="left")) == expected
    scores = model.score(body)
    assert scores["probabilities"] == model.score(table(None, None, None))["probabilities"]
    assert ("unseen_category", "plan") not in warned(scores)
