"""Each remedy that a message offers, sent with the same rows, ends what the message was about."""

import pytest

from tests.calls import ok
from tests.files import NAMES, as_csv, customers, sheets
from tests.messages import messages

ROWS = customers()


def beside(name, cell):
    return as_csv([[name, *NAMES], *([cell(n), *row] for n, row in enumerate(ROWS))])


def relabelled(label):
    return as_csv([NAMES, *([*row[:3], label(n, row[3])] for n, row in enumerate(ROWS))])


SEPARATED = "x,left\n1,a\n2,a\n3.5,b\n4,b\n"
# The rows, the options, the message's code, and a value for each remedy that leaves it open.
CASES = {
    "date text": (beside("on", lambda n: f"2024-01-{n % 9 + 1:02}"), {}, "ignored_column", {}),
    "date number": (beside("date", lambda n: 20240101 + n % 9), {}, "ignored_column", {}),
    "prose": (beside("note", lambda n: messages(60)[0][n]), {}, "ignored_column", {}),
    "row number": (beside("n", lambda n: n), {}, "ignored_column", {}),
    "people": (beside("email", lambda n: f"u{n % 9}@example.com"), {}, "ignored_column", {}),
    "padded": (beside("shop", lambda n: f"00{n % 3}"), {}, "codes_as_category", {}),
    "postcode": (beside("zip", lambda n: 94100 + n % 3), {}, "codes_as_category", {}),
    "dash": (beside("n", lambda n: n % 7 or "–"), {}, "invalid_number", {}),
    "word": (beside("n", lambda n: n % 7 or "few"), {}, "invalid_number", {"na_values": "few"}),
    "unit": (beside("w", lambda n: f"{n % 20} kg"), {}, "invalid_number", {}),
    "mark": ("x;left\n1,234;a\n2,345;b", {}, "ambiguous_number", {"decimal": ","}),
    "other mark": ("x;left\n1,5;a\n2;b", {"decimal": "."}, "invalid_number", {"decimal": ","}),
    "spellings": (beside("c", lambda n: ["Cob", "COB"][n % 2]), {}, "merged_spellings", {}),
    "far value": (beside("n", lambda n: n * 0.37 if n % 9 else -9999), {}, "far_values", {}),
    "leak": (beside("c", lambda n: ROWS[n][3]), {}, "leakage", {}),
    "majority": (relabelled(lambda n, _: "ab"[n % 3 > 0]), {}, "positive_is_majority", {}),
    "stray label": (
        relabelled(lambda n, own: own if n else "maybe"),
        {},
        "stray_labels",
        {"classes": ["maybe", "no", "yes"]},
    ),
    "NA label": (
        relabelled(lambda n, own: own if n % 5 else "NA"),
        {},
        "unlabelled_rows",
        {"classes": ["NA", "no", "yes"]},
    ),
    "no target": (as_csv([NAMES, *ROWS]), {"target": None}, "invalid_labels", {"target": "left"}),
    "no header": (as_csv(ROWS), {"target": ROWS[0][3]}, "missing_column", {}),
    "no features": (
        as_csv([["a", "b", "left"], *([n, n + 1, n % 2] for n in range(20))]),
        {},
        "no_features",
        {"features": "a"},
    ),
    "encoding": (
        SEPARATED.encode("utf-16-le"),
        {},
        "unreadable_file",
        {"encoding": "utf-16-le"},
    ),
    "sheets": (sheets(A=[NAMES, *ROWS], B=[NAMES, *ROWS]), {}, "other_sheets", {"sheet": "B"}),
    "day first": (
        beside("on", lambda n: f"0{n % 9 + 1}/0{n % 7 + 1}/2024"),
        {"order_by": "on"},
        "ambiguous_date",
        {"day_first": True},
    ),
    "separation": (SEPARATED, {"l2": 0, "folds": 0}, "separation", {}),
    "of three": (SEPARATED + "5,c\n6,c", {"l2": 0, "folds": 0}, "separation", {}),
    "weighted": (as_csv([NAMES, *ROWS]), {"class_weight": "balanced"}, "uncalibrated", {}),
}


@pytest.mark.parametrize(("body", "options", "code", "choices"), CASES.values(), ids=CASES)
def test_a_remedy_works(model, body, options, code, choices):
    def train(**more):
        query = {"target": "left"} | options | more
        return model.post("train", body, **{k: v for k, v in query.items() if v is not None})

    answer = train().json()
    (said,) = [own for own in answer.get("warnings", [answer]) if own["code"] == code]
    remedies = [remedy for remedy in said["remedies"] if "option" in remedy]
    assert remedies
    for remedy in remedies:
        value = said["column"] if remedy.get("lists_column") else remedy.get("value")
        version = ok(
            train(**{remedy["option"]: choices[remedy["option"]] if value is None else value})
        )
        assert code not in [warning["code"] for warning in version["warnings"]]


@pytest.mark.parametrize(
    "body",
    [
        beside("on", lambda n: f"{n // 9 + 1:02}/{n % 9 + 1:02}/2024"),
        as_csv([["c", "left"], *([row[3], row[3]] for row in ROWS)]),
        "a,b,left\n,,x\n,,y\n",
        as_csv(ROWS),
    ],
    ids=["ambiguous dates", "the only column leaks", "empty columns", "no such column"],
)
def test_none_is_offered_where_none_would_work(model, body):
    answer = model.post("train", body, target="left").json()
    assert answer.get("warnings", [answer])
    assert [own for own in answer.get("warnings", [answer]) if "remedies" in own] == []
