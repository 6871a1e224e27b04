import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, is_dataclass

import httpx
import numpy as np
import pandas as pd
import pytest
from pyarrow import fs
from sklearn.metrics import roc_auc_score

from linserve.registry.artifact import load_artifact
from linserve.requests import TrainOptions, Upload
from linserve.settings import Settings
from linserve.sources import files, first_rows, partitions, spill
from linserve.sources.spill import Spill
from linserve.use_cases import train as training
from linserve_core.analysis.coefficients import coefficients as listed
from linserve_core.data import partitioned
from linserve_core.errors import LinserveError
from tests.calls import coefficients, ok, problem, warned
from tests.datasets import mixed_rows, noisy_classes
from tests.servers import free_port, wait_until
from tests.sources import uneven_folder


@dataclass
class Here:
    """Stands in for the server, so that partitions can be made small."""

    root: object

    def settings(self):
        return Settings(source_root=str(self.root))

    def report_progress(self, share):
        assert 0 < share <= 1

    def train(self, body=b"", **options):
        upload = Upload(body, "", "", TrainOptions(**{"target": "y", "folds": 2} | options))
        return load_artifact(training.train(upload, self).dump)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_BYTES_OF_TEXT", 4_000)
    monkeypatch.setattr(partitions, "_CELLS_OF_PARQUET", 1_000)
    monkeypatch.setattr(spill, "_FEWEST_CELLS", 300)
    monkeypatch.setattr(first_rows, "_ENOUGH_ROWS", 100)
    return Here(tmp_path)


@pytest.fixture(scope="module")
def rows(source_root):
    return uneven_folder(source_root / "uneven")


def terms(artifact):
    return {(c.label, c.term): c.estimate for c in listed(artifact.model)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kind": "lda", "shrinkage": "auto"},
        {"l2": 0, "holdout": 0.25},
        {"l1": 3, "class_weight": "balanced", "folds": 2},
        {"kind": "logistic", "firth": True, "folds": 0},
    ],
    ids=str,
)
def test_a_folder_gives_the_model_of_its_rows_posted(model, rows, options):
    posted = model.train({"rows": rows, "target": "y", **options})
    version = model.train({"source": "uneven", "target": "y", **options})
    assert coefficients(version) == pytest.approx(coefficients(posted), rel=1e-6, abs=1e-9)
    assert [c["std_error"] for c in version["coefficients"]] == pytest.approx(
        [c["std_error"] for c in posted["coefficients"]]
    )
    own, expected = version["metrics"], posted["metrics"]
    assert (version["n_rows"], own["evaluated_on"]) == (1500, expected["evaluated_on"])
    assert own["n_rows"] == pytest.approx(expected["n_rows"], abs=8)
    assert own["auc"] == pytest.approx(expected["auc"], abs=0.05 if "holdout" in options else 0.01)
    assert warned(version) == warned(posted) | {("merged_spellings", "y")}


def test_joining_small_pieces_changes_no_coefficient(here, monkeypatch):
    uneven_folder(here.root / "uneven", 600)
    fits = []
    for fewest in (0, 10**9):
        monkeypatch.setattr(spill, "_FEWEST_CELLS", fewest)
        fits.append(here.train(source="uneven"))
    assert terms(fits[0]) == pytest.approx(terms(fits[1]), abs=1e-9)
    assert fits[0].metrics.confusion_matrix == fits[1].metrics.confusion_matrix


@pytest.fixture
def rare(tmp_path):
    """Rows whose true chances are known, with one class in ten."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4_000, 3))).add_prefix("n")
    chances = 1 / (1 + np.exp(3 - 1.5 * frame.n0.to_numpy()))
    frame.assign(y=rng.random(len(frame)) < chances).to_parquet(tmp_path / "t.parquet")
    return frame, chances


@pytest.mark.parametrize(
    "split", [{"folds": 0}, {"folds": 2}, {"folds": 5}, {"folds": None, "holdout": 0.3}], ids=str
)
@pytest.mark.parametrize("most_scored", [250_000, 1_500])
def test_calibration_and_a_threshold_are_learnt(tmp_path, rare, monkeypatch, split, most_scored):
    monkeypatch.setattr(partitioned, "_MOST_ROWS_SCORED", most_scored)
    costs = {"cost_fp": 1, "cost_fn": 4}
    options = {"class_weight": "balanced", "calibration": "platt", "threshold": costs, **split}
    model = Here(tmp_path).train(source="t.parquet", **options).model
    frame, chances = rare
    assert np.abs(model.predict_proba(frame)[:, 1] - chances).mean() < 0.012
    # For true chances, the cheapest threshold is cost_fp / (cost_fp + cost_fn).
    assert model.threshold == pytest.approx(0.2, abs=0.07)
    assert ("approximated" in [own.code for own in model.warnings]) == (most_scored < 4_000)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_tuned_penalty_is_near_that_of_the_rows_posted(tmp_path, penalty):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(400, 40))).add_prefix("n")
    frame = frame.assign(y=frame.n0 + frame.n1 > rng.logistic(size=400))
    frame.to_parquet(tmp_path / "t.parquet")
    here, options = Here(tmp_path), {penalty: "auto", "folds": 0}
    streamed = here.train(source="t.parquet", **options)
    chosen = getattr(streamed.model.fit, penalty)
    expected = getattr(here.train(frame.to_parquet(), **options).model.fit, penalty)
    assert expected > 3
    assert 1 / 3.2 < chosen / expected < 3.2
    stated = here.train(frame.to_parquet(), folds=0, **{penalty: chosen})
    assert terms(streamed) == pytest.approx(terms(stated), abs=1e-7)


@pytest.mark.parametrize("n_people", [150, 1_500])
@pytest.mark.parametrize("options", [{}, {"group_by": "who"}], ids=["copies", "groups"])
def test_tuning_folds_keep_copies_and_groups_together(tmp_path, n_people, options):
    """Noise four times over would look like signal to inner folds that split the copies."""
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(rng.normal(size=(n_people, 60))).add_prefix("n")
    frame = frame.assign(y=rng.random(n_people) < 0.5, **{"who": frame.index} if options else {})
    pd.concat([frame] * 4).to_parquet(tmp_path / "t.parquet", index=False)
    model = Here(tmp_path).train(source="t.parquet", folds=0, calibration="platt", **options).model
    assert model.calibrator.curves[0].slope < 0.35


def test_what_is_sent_to_the_rows_is_a_named_statistic_of_plain_values(here, monkeypatch):
    uneven_folder(here.root / "uneven", 300, ("a", "b"))
    names, answer = set(), Spill.sum

    def pickled(self, request):
        statistic = getattr(request.statistic, "statistic", request.statistic)
        assert is_dataclass(statistic)
        names.add(type(statistic).__name__)
        # Unlike Dask's own, this pickle can't hold a closure.
        return answer(self, pickle.loads(pickle.dumps(request)))

    monkeypatch.setattr(Spill, "sum", pickled)
    for options in [{"firth": True}, {"kind": "lda", "shrinkage": "auto", "threshold": "f1"}]:
        here.train(source="uneven", folds=0, **options)
    assert {"LossAndGradient", "Hessian", "_Pull", "Scatter", "_LogOdds"} <= names


def test_a_sources_version_is_like_any_other(model, rows):
    ok(model.post("train", b"", source="uneven/", target="y", kind="lda"))
    assert ok(model.post("drift", {"rows": rows}))["columns"][0]["psi"] < 1e-9
    updated = ok(model.post("update", {"rows": rows[:200]}))
    refit = model.train({"rows": rows + rows[:200], "target": "y", "kind": "lda"})
    assert coefficients(updated) == pytest.approx(coefficients(refit))


@pytest.mark.parametrize(
    "options",
    [
        {"resample": "smote"},
        {"order_by": "age"},
        {"solver": "sgd"},
        {"promote": "if_better"},
        {"rows": [[1]]},
    ],
    ids=str,
)
def test_an_option_that_needs_every_row_is_refused(model, rows, options):
    response = model.post("train", {"source": "uneven", "target": "y", **options})
    assert next(iter(options)) in problem(response, 422, "invalid_option")["detail"]


def test_nothing_outside_the_root_is_reached(model, source_root, tmp_path):
    pd.DataFrame(mixed_rows(0, 50)).to_csv(secret := tmp_path / "secret.csv")
    for name in ("links", "loop", "fine"):
        (source_root / name).mkdir()
        (source_root / name / "own.csv").write_bytes(secret.read_bytes())
    (source_root / "links/file.csv").symlink_to(secret)
    (source_root / "out").symlink_to(tmp_path)
    (source_root / "loop/again").symlink_to(source_root / "loop")
    (source_root / "fine/other.csv").symlink_to(source_root / "loop/own.csv")
    escape = os.path.relpath(secret, source_root)
    for source in [
        str(secret),
        escape,
        f"fine/../{escape}",
        f"file://{secret}",
        "links",
        "links/file.csv",
        "out/secret.csv",
        "out/absent.csv",
        "a\0b",
        "a\\b",
    ]:
        problem(model.post("train", {"source": source, "target": "y"}), 422, "invalid_source")
    for source in ("absent.csv", "loop"):
        problem(model.post("train", {"source": source, "target": "y"}), 422, "source_not_found")
    assert model.train({"source": "./fine", "target": "y"})["n_rows"] == 100
    with pytest.raises(LinserveError, match="LINSERVE_SOURCE_ROOT"):
        Here("").train(source="fine")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_csv_in_partitions_is_read_as_it_is_whole(here, line_end):
    frame = pd.DataFrame(mixed_rows(1, 900, [0, 1])).astype({"y": object})
    frame["note"] = ['two\n"lines", here', "plain", "\n" * 9] * 300
    frame["late"] = np.where(frame.index > 700, frame.index % 7, np.nan)
    frame.loc[400:, "plan"] = frame.plan[400:].replace({"gold": "Gold", "Trial": "女"})
    frame.loc[880:, "plan"] = "北京上海"
    frame.loc[[5, 500], "y"] = "NA"
    text = frame.to_csv(sep=";", decimal=",", lineterminator=line_end)
    body = f"Export{line_end * 2}{text}".encode("gbk")
    (here.root / "t.csv").write_bytes(body)
    streamed, posted = here.train(source="t.csv"), here.train(body)
    assert terms(streamed) == pytest.approx(terms(posted), rel=1e-7)
    assert streamed.layout.columns == posted.layout.columns
    assert (streamed.n_rows, streamed.layout.reading.left_out_rows) == (898, 2)


def test_a_fault_names_its_file_and_its_row_there(here):
    frame = pd.DataFrame(mixed_rows(0, 900)).astype({"age": str})
    frame.loc[3, "plan"] = '5" nail'
    frame.loc[799, "age"] = "old"
    (here.root / "t.csv").write_text(frame.to_csv(index=False).replace('"5"" nail"', '5" nail'))
    frame.to_parquet(here.root / "t.parquet", row_group_size=400)
    for name, index in (("t.csv", r"row 800 \(line 801"), ("t.parquet", "row 800,")):
        with pytest.raises(LinserveError, match=f"'{name}': In {index}"):
            here.train(source=name)


def test_later_rows_overturn_what_the_first_suggested(here):
    frame = pd.DataFrame(mixed_rows(0, 1200)).sort_values("y", ignore_index=True)
    frame = frame.assign(seq=frame.index).sample(frac=1, random_state=0, ignore_index=True)
    frame["shop"] = np.where(frame.index < 600, "12345", np.resize(["01234", "12345"], 1200))
    frame["rare"] = [*"abcdefghi", *[""] * 591, *np.resize(list("abc"), 600)]
    (here.root / "t.csv").write_text(body := frame.to_csv(index=False))
    streamed, posted = here.train(source="t.csv"), here.train(body.encode())
    assert streamed.layout.columns == posted.layout.columns
    assert [column.type for column in posted.layout.columns[-3:]] == [
        "ignored",
        "category",
        "category",
    ]
    frame.assign(income=["unknown"] * 300 + list(range(900))).to_csv(here.root / "t.csv")
    with pytest.raises(LinserveError, match="'income' is not a number"):
        here.train(source="t.csv")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"0.csv": "x,y\n7,a", "a.csv": 'x,y\n"1,234",a', "b.csv": 'x,y\n"0,35",b'}, "`decimal`"),
        (
            {"a.csv": "x,y\n女,a".encode("gbk"), "b.csv": "x,y\n北京上海,b".encode("gbk")},
            "`encoding`",
        ),
        ({"a.csv": "x,y\n1,a", "_delta_log": ""}, "Delta"),
        ({"a.csv": "x,y\n1,a", "b.csv": None}, "broken"),
        ({"a.csv": "x,y\n1,a", "caf\udce9.csv": "x,y\n2,b"}, "UTF-8"),
    ],
    ids=["marks", "encodings", "delta", "link", "name"],
)
def test_a_folder_that_could_be_misread_is_refused(here, contents, cause):
    for name, content in contents.items():
        if content is None:
            (here.root / name).symlink_to("gone.csv")
        else:
            (here.root / name).write_bytes(os.fsencode(content))
    with pytest.raises(LinserveError, match=cause):
        here.train(source=".")


@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_judged_however_few_the_groups_or_small_the_files(here, seed):
    frame = pd.DataFrame(
        {"x": np.arange(40) % 7 / 2, "who": np.arange(40) // 8, "y": ["NA", "1"] * 20}
    )
    frame.loc[[0, 9], "y"] = "EU"
    for start in range(0, 40, 4):
        frame[start : start + 4].to_csv(here.root / f"{start}.csv", index=False)
    grouped = here.train(source=".", group_by="who", folds=5, seed=seed)
    assert (grouped.metrics.n_rows, grouped.metrics.folds, grouped.model.classes) == (
        40,
        5,
        ["1", "EU", "NA"],
    )
    frame.assign(y=frame.y == "EU").to_parquet(
        here.root / "_rare", partition_cols=["who"], index=False
    )
    assert here.train(source="_rare", seed=seed).metrics.n_rows == 40


def test_a_file_that_changes_meanwhile_is_refused(here):
    pd.DataFrame(mixed_rows(0, 900)).to_csv(path := here.root / "t.csv")
    here.report_progress = lambda _: path.write_text(path.read_text() + "\n")
    with pytest.raises(LinserveError, match="changed"):
        here.train(source="t.csv")


def test_folders_named_for_columns_and_vectors(here):
    X, y = noisy_classes(0, 300, 4)
    frame = pd.DataFrame({"v": list(X), "region": np.resize(["n/a", "south"], 300), "y": y})
    frame.to_parquet(here.root / "parts", partition_cols=["y", "region"], index=False)
    streamed, posted = here.train(source="parts"), here.train(frame.to_parquet())
    assert terms(streamed) == pytest.approx(terms(posted), rel=1e-7)


def test_the_metrics_are_out_of_sample_and_groups_stay_whole(tmp_path):
    here, rng = Here(tmp_path), np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 100))).add_prefix("n")
    frame = frame.assign(who=[f"p{n}" for n in range(120)], y=rng.integers(0, 2, 120))
    (here.root / "twice").mkdir()
    for name in "ab":
        frame.to_parquet(here.root / f"twice/{name}.parquet", index=False)
    here_auc = {
        name: here.train(source=source, ignore=["who"], **options).metrics.auc
        for name, source, options in [
            ("once", "twice/a.parquet", {}),
            ("learnt", "twice/a.parquet", {"folds": 0}),
            ("copies", "twice", {}),
            ("grouped", "twice", {"group_by": "who"}),
        ]
    }
    assert max(here_auc["once"], here_auc["copies"], here_auc["grouped"]) < 0.65
    assert here_auc["learnt"] > 0.75


def test_at_size_the_metrics_are_labelled_estimates_and_the_fit_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_CELLS_OF_PARQUET", 50_000)
    monkeypatch.setattr(partitioned, "_MOST_ROWS_SCORED", 10_000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 4))
    y = np.sort(X[:, 0] + rng.logistic(size=len(X)) > 4)
    X[y] += 0.7
    frame = pd.DataFrame(X).add_prefix("n").assign(y=y)
    frame.to_parquet(tmp_path / "t.parquet")
    streamed, posted = (
        Here(tmp_path).train(source="t.parquet"),
        Here(tmp_path).train(frame.to_parquet()),
    )
    assert terms(streamed) == pytest.approx(terms(posted), abs=1e-5)
    metrics = streamed.metrics
    assert [notice.code for notice in metrics.warnings] == ["approximated"]
    assert metrics.n_rows < 10_000
    assert [own.support for own in metrics.per_class] == pytest.approx(np.bincount(y))
    assert metrics.auc == pytest.approx(roc_auc_score(y, X.sum(axis=1)), abs=0.01)
    assert metrics.log_loss == pytest.approx(posted.metrics.log_loss, rel=0.05)


@pytest.mark.slow
def test_an_object_store_is_a_root(tmp_path, monkeypatch):
    rows, port = uneven_folder(tmp_path / "data"), free_port()
    variables = {
        "AWS_ACCESS_KEY_ID": "a",
        "AWS_SECRET_ACCESS_KEY": "b",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def answers():
        try:
            return httpx.put(f"http://127.0.0.1:{port}/bucket", trust_env=False).is_success
        except httpx.TransportError:
            return False

    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as store:
        try:
            wait_until(answers)
            root = (
                f"s3://bucket/root?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
            )
            system, _ = files._system(root)
            fs.copy_files(tmp_path / "data", "bucket/root/data", destination_filesystem=system)
            fs.copy_files(tmp_path / "data", "bucket/root-other", destination_filesystem=system)
            remote = Here(root).train(source="data")
            with pytest.raises(LinserveError, match="outside"):
                Here(root).train(source="../root-other")
        finally:
            store.terminate()
    assert remote.n_rows == len(rows)
    assert terms(remote) == terms(Here(tmp_path).train(source="data"))


def test_day_first_is_refused_where_no_dates_are_read_as_with_posted_rows(model, rows):
    refused = model.post("train", {"source": "uneven"}, target="y", day_first=True)
    assert "`day_first` applies only" in problem(refused, 422, "invalid_option")["detail"]
