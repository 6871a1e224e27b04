"""Each rule alone: columns that it decides, and a near miss that it leaves to the others."""

import numpy as np
import pytest

from linserve.readers.cells import cells_from_values
from linserve.schema.column_typing import rules
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.column_typing.router import infer_role
from linserve_core.errors import LinserveError


def column(values, name="c"):
    return ColumnProfile.of(name, cells_from_values(list(values)))


def marked(profile):
    profile.table.categories[profile.name] = []
    return profile


def texts(pattern, count, times=1, name="c"):
    return column([pattern.format(number) for number in range(count)] * times, name)


# A rule, words of its verdict, a column that gets that verdict, and one that gets none.
VERDICTS = [
    (rules.vector, "vector", column([[1, 2], [3, 4], None]), column([[1], [1, 2], [3, 4]])),
    (rules.vector, "vector", column([[0.5, 2], [3, 4], [1]]), column([[0.5], [1], [3, 4]])),
    (rules.data_frame_index, "row number", column([0, 0], "Unnamed: 0"), column([0, 0])),
    (
        rules.margin_notes,
        "margin",
        column(["see me", None, None], "(unnamed 3)"),
        column(["a", "b", None], "(unnamed 3)"),
    ),
    (rules.row_number, "row number", column(range(1, 9)), column(range(1, 9), "age")),
    (rules.row_number, "row number", column(range(1, 41, 2)), column(range(39, 0, -2))),
    (rules.row_number, "row number", column(range(500, 600)), column(range(500, 599))),
    (rules.integer_id, "an ID", column(range(8), "user_id"), column([1, 2] * 4, "user_id")),
    (rules.integer_id, "an ID", column([101, 350, 720], "ref"), column([11, 350, 720], "ref")),
    (rules.named_codes, "name marks", column([1, 2], "store_id"), column([1, 2], "stores")),
    (rules.named_codes, "name marks", column([1, 2], "ZIP"), column([1, 2], "miles_to_zip")),
    (rules.named_codes, "category", column("ab", "store_id"), column("ab", "store")),
    (rules.marked_category, "category", marked(column([1, 2])), column([1, 2])),
    (rules.date_number, "dates", column([20240131, 20231201]), column([20241331, 20231201])),
    (rules.date_number, "dates", column([45300], "order_date"), column([45300], "spend_to_date")),
    (
        rules.serial_number,
        "as with an ID",
        column(range(10**6, 2 * 10**6, 50_000)),
        column(range(10**6, 2 * 10**6, 50_000), "salary"),
    ),
    (rules.date_text, "dates", column(["2024-01-31", "5.1.23"]), column(["2024-01-31", "soon"])),
    (rules.text_id, "an ID", texts("{:032x}", 8, 9), texts("{:032x}", 7, 9)),
    (
        rules.text_id,
        "an ID",
        texts("S{}", 15, 9, "subject"),
        texts("Maths {}", 15, 9, "subject"),
    ),
    (rules.hinted_id, "an ID", column("abc", "ticket"), column("abc")),
    (rules.hinted_id, "Most rows", column("abcc", "ticket"), column("abcccc", "ticket")),
    (rules.number_with_typos, "number", column([1, 2, "3+"]), column([1, "a", "b"])),
    (
        rules.number_with_typos,
        "number",
        column([*range(20), *(f"PC {n}" for n in range(5))]),
        column([*range(20), *(f"PC {n}" for n in range(6))]),
    ),
    (rules.free_text, "free text", texts("It came {} days late", 3), texts("{} days late", 3)),
    (rules.all_distinct, "as with an ID", column("abcdefgh"), column([*"abcdefgh", None])),
    (rules.all_distinct, "as with a name", texts("Town {}", 8), texts("Town {}", 7)),
    (rules.mostly_distinct, "Most rows", column([*"abcdefgh", None]), column("abcdefghh")),
    (rules.personal, "names or", texts("u{}@example.com", 3, 9), texts("host{}.com", 20, 9)),
    (rules.padded_codes, "leading zeros", column(["00123", "456"]), column(["00123", "A56"])),
]
# A rule, the code that it refuses with, a column that it refuses, and one that it doesn't.
REFUSALS = [
    (rules.partly_nested, "invalid_cell", column(["a", {}]), column([None, {}])),
    (rules.number_with_unit, "invalid_number", texts("{} kg", 11), texts("{} kg", 10)),
    (rules.number_with_unit, "invalid_number", texts("{}X", 11, 2), texts("{}X", 11)),
]


@pytest.mark.parametrize(("rule", "words", "decided", "passed_over"), VERDICTS)
def test_a_rule_gives_its_verdict_or_none(rule, words, decided, passed_over):
    role = rule(decided)
    assert words in (role.reason or role.type)
    assert rule(passed_over) is None


@pytest.mark.parametrize(("rule", "code", "refused", "passed_over"), REFUSALS)
def test_a_rule_refuses_what_would_be_misread(rule, code, refused, passed_over):
    with pytest.raises(LinserveError) as caught:
        rule(refused)
    assert (caught.value.code, caught.value.column) == (code, "c")
    assert rule(passed_over) is None


@pytest.mark.parametrize(
    ("profile", "content"),
    [
        (column([None, "NA"]), "blanks"),
        (ColumnProfile.of("c", cells_from_values([None, [1.5]]).take(np.array([0]))), "blanks"),
        (column([None, [1.5]]), "nested"),
        (column([1, "2.0", "NA", "07"]), "integers"),
        (column([1, 2.5]), "decimals"),
        (column([1, "00123"]), "text"),
        (column([1, "two"]), "text"),
    ],
)
def test_the_content_picks_the_rules(profile, content):
    assert profile.content == content


def test_every_rule_has_a_case():
    listed = {rule for own_rules, _ in rules.RULES.values() for rule in own_rules}
    assert listed == {rule for rule, *_ in VERDICTS + REFUSALS}


def test_only_the_facts_that_a_rule_asks_for_are_worked_out():
    measurements = column([0.5, 1.25, 7])
    assert infer_role(measurements).type == "number"
    assert vars(measurements).keys().isdisjoint({"texts", "n_values", "n_digits"})
