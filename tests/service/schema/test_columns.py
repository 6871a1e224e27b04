import numpy as np
import pytest

from linserve.readers.cells import cells_from_values
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.column_typing.router import infer_role
from tests.calls import estimates, ok, problem, types, warned
from tests.datasets import WATERMELON

rng = np.random.default_rng(0)
N = 200
NOISE = rng.normal(size=N).round(3).tolist()
LABELS = ["no", "yes"] * (N // 2)


def table(**columns):
    columns = {"noise": NOISE, "y": LABELS} | columns
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return {"columns": list(columns), "rows": rows, "target": "y"}


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("n", range(1, 18), "row number"),
        ("n", rng.permutation(N), "row number"),
        ("n", range(5000, 5000 + N), "row number"),
        ("n", np.flatnonzero(rng.random(N) < 0.8), "row number"),
        ("n", [*range(1, 3), *range(4, 18)], "row number"),
        ("n", rng.permutation(N)[5:], "row number"),
        ("(unnamed 1)", [0, 1, 2] * 9, "row number"),
        ("CUSTID", rng.integers(10**6, 10**7, N), "an ID"),
        ("Order #", rng.choice(9000, N, replace=False) + 1000, "an ID"),
        ("n", np.sort(rng.choice(10**6, N, replace=False)) + 10**6, "as with an ID"),
        ("c", [f"{n}X" for n in range(1000, 1000 + N)], "as with an ID"),
        ("c", ["03/2023", "15-Jan", "5.1.23", "Mon Jan 02 2023"] * 9, "dates"),
        ("c", [20230115103000, 20231201000000] * 9, "dates"),
        ("c", [1704067200000, 1704153600000] * 9, "dates"),
        ("created_at", [1704067213, 1704153655] * 9, "dates"),
        ("c", [["a"], None] * 9, "lists"),
        ("c", ["Market 10", "Junior 12"] * 9, "category"),
        ("spend_to_date", rng.integers(20_000, 40_000, N), "number"),
        ("platelet_number", rng.choice(300_000, N, replace=False) + 150_000, "number"),
        ("price_index", rng.choice(900, N, replace=False) + 100, "number"),
        ("assets_at_close", rng.integers(2 * 10**8, 3 * 10**9, N), "number"),
        ("salary", np.sort(rng.choice(10**6, N, replace=False)) + 10**6, "number"),
        ("age", range(100), "number"),
        ("iPhone", [2, 37, 514, 90], "number"),
        ("score", np.sort(rng.choice(350, N, replace=False)) + 300, "number"),
        ("c", ["07", *map(str, rng.integers(18, 80, N))], "number"),
        ("c", ["000", *map(str, rng.integers(0, 90_000, N))], "number"),
        ("CustomerID", rng.integers(10**7, 10**8, N), "an ID"),
        ("account_no", 2**60 + rng.permutation(N), "an ID"),
        ("user_id", rng.integers(0, 150, 600), "an ID"),
        ("c", [f"{n * 7919:08}" for n in range(N)], "as with an ID"),
        ("c", [f"u{n}@example.com" for n in range(N)], "as with an ID"),
        ("c", [f"PC {n}" if n % 4 == 0 else str(1000 + n * 3) for n in range(N)], "as with"),
        ("c", [f"The parcel came {n % 150} days too late" for n in range(N)], "free text"),
        ("c", ["2024-01-31", "2024-02-01T10:00:00Z", "2024-02-01 10:00:00+01:00"] * 9, "dates"),
        ("c", ["1/31/2024 5:00 PM", "31.01.2024", "31-Jan-24", "January 5, 2024"] * 9, "dates"),
        ("c", ["2024年1月2日", "2024年11月12日"] * 9, "dates"),
        ("c", [20240131, 20231201] * 9, "dates"),
        ("order_date", [45300, 45123.5] * 9, "dates"),
        ("c", [None, "", "NA"] * 9, "empty"),
        ("salary", np.sort(rng.choice(90_000, N, replace=False)), "number"),
        ("age", range(20, 60), "number"),
        ("t", 1.7e12 + 1000 * np.arange(N), "number"),
        ("paid", rng.normal(size=N), "number"),
        ("body_mass_index", rng.permutation(20) + 18, "number"),
        ("house_number", rng.integers(1, 50, N), "number"),
        ("c", ["1.5", "NA", " ", "2"] * 9, "number"),
        ("c", [True, False, None] * 9, "category"),
        ("c", ["NA", "EU", "None"] * 9, "category"),
        ("c", ["00123", "45678"] * 9, "category"),
        ("store_id", rng.integers(1, 9, N), "category"),
        ("c", ["jan", "may", "oct"] * 9, "category"),
        ("c", ["10-19", "20-29", "1.2.10"] * 9, "category"),
        ("c", ["36 months", "60 months"] * 9, "category"),
        ("c", ["I agree with most of it", "I do not agree at all"] * 9, "category"),
        ("c", [f"town {n}" for n in rng.integers(0, 900, 2000)], "category"),
        ("c", ["red", "green", "blue", "pink"], "category"),
        ("c", [f"u{n}@example.com" for n in range(5)] * 9, "names or addresses"),
        ("c", [f"{n} Old Mill Road, Leeds" for n in range(30)] * 9, "names or addresses"),
        ("c", [f"Lindenstraße {n}" for n in range(30)] * 9, "names or addresses"),
        ("c", [f"10.0.{n}.7" for n in range(30)] * 9, "names or addresses"),
        ("c", [f"{a} {b}" for a in ("Mary", "Kofi", "Ji-ho") for b in "STUVWXYZ"] * 9, "names or"),
        ("c", [f"Bob <u{n}@example.com>; x@example.com" for n in range(30)] * 9, "names or"),
        ("姓名", [f"王{letter}" for letter in "伟芳娜敏静丽强磊军"] * 9, "names or"),
        ("phone", [f"555-01{n:02} x" for n in range(30)] * 9, "names or"),
        ("phone", [f"Pixel {letter}" for letter in "abcdefghij"] * 9, "category"),
        ("c", ["web", "shop"] * 99 + [f"u{n}@example.com" for n in range(5)], "category"),
        ("brand", [f"{a} {b}" for a in ("Tom", "Paul", "Michael") for b in "XYZ"] * 9, "category"),
        ("years_at_address", [f"{n}-{n + 1} yrs" for n in range(10)] * 9, "category"),
        ("household_num", rng.integers(1, 10, N), "number"),
        ("subject", [f"Maths {100 + n}" for n in range(20)] * 9, "category"),
        ("Owner", [f"Émile {letter}. Zed" for letter in "ABCDEFGHIJ"] * 9, "names or"),
        ("Surname", [f"Mac{letter}" for letter in "abcdefghij"] * 9, "names or"),
        ("customerName", [f"mac{letter}" for letter in "abcdefghij"] * 9, "names or"),
        ("product_name", [f"Big Widget {letter}" for letter in "ABCDEFGHIJ"] * 9, "category"),
        ("job", [f"Sales Manager {letter}" for letter in "ABCDEFGHIJ"] * 9, "category"),
        ("email_domain", [f"host{n}.com" for n in range(20)] * 9, "category"),
        ("email", ["yes", "no"] * 9, "category"),
        ("address", ["urban", "rural"] * 9, "category"),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value[0])[:12],
)
def test_roles(name, values, expected):
    cells = cells_from_values(np.array(values, dtype=object).tolist())
    role = infer_role(ColumnProfile.of(name, cells))
    assert expected in role.reason if role.type == "ignored" else role.type == expected


def test_a_row_number_that_separates_the_classes_is_echoed_not_learnt(model):
    rows = [[number, *row] for number, row in enumerate(WATERMELON["rows"], 1)]
    version = model.train({"columns": ["编号", "d", "s", "ripe"], "rows": rows, "target": "ripe"})
    assert version["columns"][0] == {
        "name": "编号",
        "type": "ignored",
        "reason": "It is a row number.",
    }
    assert ("ignored_column", "编号") in warned(version)
    with_number = model.score({"rows": [[9, 0.7, 0.4]]})
    assert with_number.pop("ids") == [9]
    assert with_number == model.score({"rows": [[0.7, 0.4]]})
    assert version["metrics"] == model.train(WATERMELON)["metrics"]
    some_unlabelled = [[*row[:3], row[3] if row[0] % 3 else None] for row in rows]
    body = {"columns": ["n", "d", "s", "ripe"], "rows": some_unlabelled, "target": "ripe"}
    assert types(model.train(body))["n"] == "ignored"


@pytest.mark.parametrize("others", [{}, {"id": list(range(N))}, {"same": [1] * N}])
def test_the_only_feature_is_kept(model, others):
    body = table(noise=list(range(1, N + 1)), **others)
    assert types(model.train(body))["noise"] == "number"


def test_an_id_is_not_learnt_for_want_of_other_columns(model):
    problem(model.post("train", table(id=list(range(N))), ignore="noise"), 422, "no_features")


def test_options_override_what_is_inferred(model):
    body = table(n=list(range(N)), rank=[1, 2, 10, 2.0] * 50, hour=["01", "02"] * 100, z=NOISE)
    version = model.train(body, features=["n", "Rank", "hour"], categorical="rank", numeric="hour")
    assert list(estimates(version)) == ["(intercept)", "n", "rank=1", "rank=2", "rank=10", "hour"]
    assert types(model.train(body, ignore=["z", "noise"]))["z"] == "ignored"
    model.train(body, features=["rank"], categorical="rank", id_column="z")
    scores = [model.score(rows) for rows in ({"rows": [[2]]}, "rank\n2.0", {"rows": [["2"]]})]
    assert all(
        s["probabilities"] == scores[0]["probabilities"] and not s["warnings"] for s in scores
    )
    assert model.score("z,rank\n007,2")["ids"] == ["007"]


@pytest.mark.parametrize(
    "values",
    [
        [*NOISE[:6], "twelve", *NOISE[7:]],
        [*[1, 2] * 3, "3+", *[1] * 193],
        [*NOISE[:6], *["not measured"] * 150, *NOISE[156:]],
        [*NOISE[:6], *(f"{n}kg" for n in range(60)), *NOISE[66:]],
        [*[None] * 6, "unknown", *(f"{n % 40} kg" for n in range(193))],
        [*[1, 2, 3] * 2, *["none"] * 194],
        [1.5, "05", *NOISE[2:6], "oops", *NOISE[7:]],
    ],
)
def test_a_stray_word_is_refused_with_its_index_and_remedy(model, values):
    found = problem(model.post("train", table(age=values)), 422, "invalid_number")
    assert (found["row"], found["column"]) == (7, "age")
    assert "`categorical`" in found["detail"]
    assert types(model.train(table(age=values), categorical="age"))["age"] == "category"


def test_slips_are_merged_in_levels_classes_and_headers_and_reported(model):
    plans = ["Basic", "Pro", "Pro", "Basic", "Basic"] * 40
    clean = model.train(table(plan=plans))
    sloppy = table(plan=["basic ", " PRO", *plans[2:]], y=["No", "YES ", *LABELS[2:]])
    version = model.train(sloppy | {"target": " Y"})
    assert version["coefficients"] == clean["coefficients"]
    assert warned(version) == {("merged_spellings", name) for name in ("plan", "y", " Y")}

    expected = model.score({"rows": [[1, "Pro"]]})["probabilities"]
    scores = model.score({"rows": [{"Noise ": 1, "PLAN": "pro"}, {"noise": 1, "PLAN": "Pro"}]})
    assert scores["probabilities"] == expected * 2
    assert ("merged_spellings", "plan") in warned(scores)
    assert ok(model.post("metrics", "noise,plan,Y\n1,Pro,YES\n"))["per_class"][1]["support"] == 1


def test_case_that_carries_meaning_is_kept(model):
    body = table(gene=["AA", "Aa", "aa", "AA"] * 50, gas=["Co", "CO"] * 100, y=["A", "a"] * 100)
    version = model.train(body, verbatim="gas")
    assert version["classes"] == ["A", "a"]
    assert warned(version) >= {("similar_spellings", "y"), ("leakage", "gas")}
    assert "merged_spellings" not in dict(warned(version))
    assert {"gene=AA", "gene=Aa", "gene=aa", "gas=Co", "gas=CO"} <= estimates(version).keys()
    assert model.score({"rows": [[0, "AA", "Co"], [0, "AA", "CO"]]})["predictions"] == ["A", "a"]


def test_unseen_levels_and_blanks_are_scored_and_reported(model):
    model.train(table(plan=["a", "b"] * 100))
    scores = model.score({"rows": [[None, "new"], [float(np.mean(NOISE)), None]]})
    assert warned(scores) == {("unseen_category", "plan"), ("blank_values", "noise")}
    assert scores["probabilities"][0] == pytest.approx(scores["probabilities"][1])


def test_types_come_from_the_model_not_from_the_rows_scored(model):
    model.train(table(count=[1, 5] * 100, size=["S", "M", "7", "M"] * 50))
    scores = model.score("size,count,noise\n7,1.5,002\n")
    assert scores["warnings"] == []
    assert scores["probabilities"] == model.score({"rows": [[2, 1.5, 7]]})["probabilities"]


@pytest.mark.parametrize(
    ("labels", "classes", "left_out"),
    [
        (["1.0", "0.0", "1", ""], [0, 1], 1),
        (["1", "0", "NA", " "], [0, 1], 2),
        (["TRUE", "false", "True", "NA"], [False, True], 1),
        (["None", "NA", "EU", ""], ["EU", "NA", "None"], 1),
        (['"1,000"', '"2,000"', "500", ""], ["1,000", "2,000", "500"], 1),
        (["a", "b", "#N/A", "NULL"], ["a", "b"], 2),
        (["1", "NA", "1", "NA"], ["1", "NA"], 0),
        (["01", "02", "1", "02"], ["01", "02", "1"], 0),
    ],
)
def test_labels_in_text_are_typed_and_missing_ones_counted(model, labels, classes, left_out):
    file = "x,y\n" + "".join(f"{n}.5,{label}\n" for n, label in enumerate(labels))
    version = model.train(file, target="y")
    assert repr(version["classes"]) == repr(classes)
    assert (version["n_rows"], version["input"]["left_out_rows"]) == (4 - left_out, left_out)
    assert (("unlabelled_rows", "y") in warned(version)) == bool(left_out)
    assert ok(model.post("metrics", file))["n_rows"] == 4 - left_out


@pytest.mark.parametrize("spell", ["{}.5", "${}"])
def test_a_text_target_of_measurements_is_refused(model, spell):
    file = "x,y\n" + "".join(f"{n},{spell.format(n % 30)}\n" for n in range(40))
    assert problem(model.post("train", file, target="y"), 422, "continuous_target")["column"] == "y"


def test_totals_and_repeated_headers_are_left_out_and_reported(model):
    version = model.train(
        "x,z,y\n1,5,0\n2,3,1\n4,4,1\nx,z,y\nGrand Totals (3 records),12,2\nAverage,4,0.7\n",
        target="y",
    )
    assert (version["classes"], version["input"]["left_out_rows"]) == ([0, 1], 3)
    assert {("totals_row", None), ("repeated_header", None)} <= warned(version)
    assert model.score("who,x,z\nGood,1,5\nPoor,2,3\nAverage,3,8\n")["warnings"] == []
    scores = model.score("who,x,z\na,1,5\nb,2,3\nTotal,3,8\n")
    assert (len(scores["predictions"]), warned(scores)) == (3, {("totals_row", None)})
