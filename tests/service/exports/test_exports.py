import copy
import json
import random

import joblib
import numpy as np
import onnx
import onnxruntime
import pytest

from linserve.exports import json_file, onnx_file
from linserve.exports.onnx_graph import Graph
from linserve.exports.onnx_levels import LEVELS_OPSET, look_up
from linserve.readers.spelling import Vocabulary, tidy
from linserve.registry.artifact import load_artifact
from linserve.registry.entries import Identity
from linserve.registry.store import Stored
from linserve.requests import DriftOptions, ExplainOptions, ExportChoices, ImportOptions, Upload
from linserve.use_cases import drift as drifting
from linserve.use_cases import predict as scoring
from linserve.use_cases.describe import describe
from linserve.use_cases.evaluate import training_metrics
from linserve.use_cases.predictor import Predictor
from linserve_core.errors import LinserveError
from linserve_core.features.categorical import CategoryEncoding
from tests.calls import ModelCalls, ok, problem
from tests.datasets import WATERMELON, mixed_rows
from tests.onnx_runs import run_onnx

AWKWARD = [
    {"age": None, "bill": None, "plan": None},
    {"age": 1e300, "bill": -1e200, "plan": "never seen"},
    {"age": 40, "bill": 3, "plan": "GOLD"},
    {"age": 40, "bill": 3, "plan": "  tRiAl".ljust(26)},
    {"age": 40, "bill": 3, "plan": " " * 26},
]
LEVELS = [
    *["", "Month-to-month", "Fiber optic", "Bank transfer (automatic)", "No", "ON", "true"],
    *["AA", "Aa", "aa", "aabb", "A/a", "mW", "MW", "kWh", "DSL", "A", "a", "b", "UK", "n/a"],
    *["Top 10 list of", "a b c", "iPhone 15", "3", "-7", "1.5", "1,5", "007", "1 2", "12"],
    *["C++", "a|b", ".", "etc.", "[x]*", "back\\slash", "^$", "Gold", "GOLD", " untidy", "untidy"],
    *["Zürich", "Москва", "ΟΔΟΣ", "Straße", "aß", "aᾈb", "İzmir", "Iğdır", "µg", "é"],
    *["是", "Ｆｕｌｌ", "😀"],
]
PADDINGS = ["", "", " ", " " * 26, "\t", "\r\n", "\xa0", "\u3000 ", "\0\0", "\ufeff"]


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (["no", "是"], {"threshold": 0.3, "positive": "no"}),
        ([False, True], {"calibration": "isotonic", "threshold": "f1"}),
        ([3, 7], {"calibration": "platt", "kind": "lda"}),
        (["a", "b", "c"], {"l2": 0}),
        (["a", "b", "c"], {"calibration": "isotonic"}),
        ([1, 2, 3], {"kind": "logistic"}),
        ([1, 2, 3], {"kind": "logistic", "calibration": "platt", "features": ["plan"]}),
    ],
    ids=str,
)
def test_every_export_scores_as_the_server_does(server, model, classes, options):
    rows = mixed_rows(0, 300, classes)
    original = model.train({"rows": rows, "target": "y", "folds": 2, **options})
    every = [{key: row[key] for key in AWKWARD[0]} for row in AWKWARD + rows]
    scored = model.score({"rows": every})

    file = model.get("export", format="onnx").content
    onnx.checker.check_model(onnx.load_from_string(file), full_check=True)
    session, labels, probabilities, unmatched = run_onnx(file, every)
    assert [(i.name, i.shape) for i in session.get_inputs()] == [
        (column["name"], ["N", 1]) for column in original["inputs"]
    ]
    assert unmatched.tolist() == [
        [row[column["name"]] == "never seen" for column in original["inputs"]] for row in every
    ]
    assert labels.tolist() == scored["predictions"]
    np.testing.assert_allclose(probabilities, scored["probabilities"], rtol=0, atol=1e-12)

    twin = ModelCalls(server.client, f"{model.name}-twin")
    imported = ok(twin.post("import", model.get("export", format="json").content, "text/plain"))
    for answer, copied in ((original, imported), (scored, twin.score({"rows": every}))):
        same = answer.keys() - {"model", "created_at"}
        assert {key: copied[key] for key in same} == {key: answer[key] for key in same}


def test_onnx_takes_columns_named_as_its_outputs_and_its_own_tensors(model):
    numbers = [1.5, 2, 5, 3, 6, 4.5, 7]
    rows = [{"label": x, "t0": x % 3 / 2, "unmatched": x % 2, "y": x > 4} for x in numbers]
    model.train({"rows": rows, "target": "y"})
    session, _, probabilities, _ = run_onnx(model.get("export", format="onnx").content, rows)
    assert [tensor.name for tensor in session.get_inputs()] == ["label_", "t0", "unmatched_"]
    np.testing.assert_allclose(probabilities, model.score({"rows": rows})["probabilities"])


def test_onnx_without_categories_has_the_same_outputs_and_suits_old_runtimes(model):
    rows = mixed_rows(0, 90, ["a", "b", "c"])
    options = {"features": ["age", "bill"], "calibration": "platt", "folds": 2}
    model.train({"rows": rows, "target": "y", **options})
    file = model.get("export", format="onnx").content
    session, _, probabilities, unmatched = run_onnx(file, rows)
    assert [own.name for own in session.get_outputs()] == ["label", "probabilities", "unmatched"]
    assert unmatched.tolist() == [[False, False]] * 90
    np.testing.assert_allclose(probabilities, model.score({"rows": rows})["probabilities"])
    loaded = onnx.load_from_string(file)
    assert (loaded.ir_version, loaded.opset_import[0].version) == (7, 13)


def onnx_finder(levels, pooled=()):
    """A category, and a function for the term that the graph gives each cell, or else None."""
    count = len(levels) + bool(pooled)
    category = CategoryEncoding(
        name="x", levels=levels, pooled=list(pooled), shares=[1 / count] * count
    )
    graph = Graph({"x"}, LEVELS_OPSET)
    lookup = look_up(graph, category, graph.input("x", onnx.TensorProto.STRING, 1))
    graph.output("term", lookup.term, onnx.TensorProto.INT64)
    graph.output("unmatched", lookup.is_unmatched, onnx.TensorProto.BOOL)
    session = onnxruntime.InferenceSession(graph.model("m").SerializeToString())

    def find(cells):
        terms, unmatched = session.run(None, {"x": np.array(cells, object).reshape(-1, 1)})
        return np.where(unmatched, None, terms).tolist()

    return category, find


def recased(text, chance):
    if chance.random() < 0.3:
        return chance.choice([str, str.lower, str.upper, str.title, str.capitalize])(text)
    return "".join(chance.choice([c, c.swapcase()]) if len(c.swapcase()) == 1 else c for c in text)


def mistyped(text, chance):
    index = chance.randint(0, len(text))
    return text[:index] + chance.choice(["", *"a1 .ıẞ"]) + text[index + chance.randint(0, 1) :]


@pytest.mark.parametrize("seed", range(20))
def test_onnx_reads_padding_and_case_as_the_server_does_and_matches_nothing_more(seed):
    chance = random.Random(seed)
    made_up = ["".join(chance.choices("aAbBé1 -", k=chance.randint(1, 6))) for _ in range(10)]
    levels = list(dict.fromkeys(chance.sample(LEVELS, chance.randint(1, 40)) + made_up))
    levels = [level for level in levels if level in LEVELS or level == tidy(level)]
    own = chance.randint(1, len(levels))
    category, find = onnx_finder(levels[:own], levels[own:])
    known = Vocabulary(category.indices)
    cells = [
        chance.choice(PADDINGS) + recased(text, chance) + chance.choice(PADDINGS)
        for text in levels * 40 + LEVELS + [mistyped(level, chance) for level in levels * 10]
    ]
    for cell, term in zip(cells, find(cells), strict=True):
        level = known.find(cell)
        bare = cell.strip("".join(PADDINGS))
        # Only what differs by more than padding and case may be left unmatched.
        may_miss = level is not None and bare.lower() != level.lower() and bare != level.upper()
        assert term == category.indices.get(level) or (term is None and may_miss), cell


def test_onnx_keeps_codes_apart_and_reads_a_whole_numbers_point():
    _, find = onnx_finder(["AA", "Aa", "mW", "MW", "3"])
    assert find([" AA ", "Aa  ", "  mW", "MW\t", "3.0  "]) == [0, 1, 2, 3, 4]
    assert find(["aa ", "aA", "mw", "Mw ", "3.5", "  "]) == [None] * 6


def test_onnx_takes_a_batch_of_any_size_and_cells_of_any_length():
    long = "是" * 300_000
    _, find = onnx_finder(["", "gold", long])
    assert find([]) == []
    assert [find([cell]) for cell in ("", "   ", "Gold ", "tin")] == [[0], [0], [1], [None]]
    odd = [" " * 10**6 + "gOLD" + " " * 10**6, "a " * 10**6, long]
    assert find(odd + ["GOLD"] * 10_000) == [1, None, 2] + [1] * 10_000


def test_onnx_finds_more_levels_than_one_pattern_holds(capfd):
    chance = random.Random(0)
    levels = ["".join(chance.choices("是否甲乙丙丁", k=200)) + "x" for _ in range(1500)]
    _, find = onnx_finder(levels[:100], levels[100:])
    assert find([f"{level.upper()}  " for level in levels]) == [*range(100), *[100] * 1400]
    assert not capfd.readouterr().err


def test_no_export_holds_the_reports_points(model, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    model.train({"rows": X.tolist(), "labels": (X[:, 0] > rng.normal(size=60)).tolist()})
    (tmp_path / "file").write_bytes(model.get("export").content)
    text = model.get("export", format="json").text
    assert json.loads(text) == joblib.load(tmp_path / "file")
    assert not [row for row in X.tolist() if all(repr(cell) in text for cell in row)]
    assert "Decision boundary" in model.get("report").text


def test_only_a_json_export_is_imported(model, tmp_path):
    model.train(WATERMELON)
    planted = f"\x80\x04cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode("latin-1")
    export = model.get("export", format="json").json()
    for body, cause in [
        (model.get("export").content, "pickle"),
        (planted, "pickle"),
        (planted[2:], "not valid JSON"),
        (WATERMELON, "no `format`"),
        (export | {"format": 3}, "newer"),
        (export | {"n_rows": "17"}, "n_rows"),
        (export | {"model": export["model"] | {"classes": ["yes", "no"]}}, "sorted"),
        (export | {"model": export["model"] | {"weights": [["1", "2", "3"]]}}, "weights"),
        (export | {"options": {"l2": -1}}, "l2"),
    ]:
        assert cause in problem(model.post("import", body), 422, "invalid_export")["detail"]
    assert not (tmp_path / "ran").exists()
    assert not ok(model.post("import", export, promote=False))["live"]
    assert model.numbers() == [1, 2]


def indices_in(node, path=()):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
            yield (*path, key)
            yield from indices_in(node[key], (*path, key))


def tampered(export, count):
    values = [None, 0, -1, 2, 1e308, -1e308, 1e-320, 2**63, True, "", "plan", [], {}, [[]], [1]]
    chance, indices = random.Random(0), list(indices_in(export))
    for *parents, key in chance.choices(indices, k=count):
        node = changed = copy.copy(export)
        for parent in parents:
            node[parent] = node = copy.copy(node[parent])
        if chance.random() < 0.2:
            del node[key]
        else:
            node[key] = chance.choice(values)
        yield changed


def use_in_every_way(trained, rows):
    artifact = load_artifact(trained.dump)
    stored = Stored(Identity(model="m", version=1, live=True, created_at=""), artifact, None, 0)
    describe(stored).model_dump_json()
    onnx_file.write((stored, ExportChoices()), None)
    reasons = scoring.Explainer.of(
        Predictor([]), stored, Upload(rows, "", "", ExplainOptions())
    ).reasons(slice(None))
    assert np.isfinite([*reasons.probabilities, *reasons.contributions.values.ravel()]).all()
    if artifact.profile:
        drifting.drift(stored, Upload(rows, "", "", DriftOptions()))
    if artifact.threshold_counts:
        training_metrics(artifact, 0.3)
    return stored


@pytest.mark.parametrize(
    ("classes", "options"),
    [(["a", "b"], {"calibration": "isotonic", "l2": 0}), ([1, 2, 3], {"kind": "lda"})],
    ids=["two", "three"],
)
def test_a_tampered_export_is_refused_or_else_works(model, classes, options):
    model.train({"rows": mixed_rows(1, 60, classes), "target": "y", "folds": 2, **options})
    rows, accepted = json.dumps({"rows": AWKWARD}).encode(), 0
    for export in tampered(model.get("export", format="json").json(), 250):
        try:
            trained = json_file.load(
                Upload(json.dumps(export).encode(), "", "", ImportOptions()), None
            )
        except LinserveError:
            continue
        use_in_every_way(trained, rows)
        accepted += 1
    assert 10 < accepted < 125
