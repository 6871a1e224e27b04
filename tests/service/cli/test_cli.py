"""Most commands run in this process, against a real server. The tutorial runs them as programs."""

import csv
import io
import json
import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress

import pytest

from linserve.cli import main
from linserve.cli.remedies import flag
from linserve.requests import TrainOptions
from linserve_core.options import option_names
from tests.calls import ok
from tests.datasets import ROOT, B
from tests.servers import LINSERVE, free_port

CUSTOMERS = ROOT / "examples/customers.csv"


@pytest.fixture
def run(server, monkeypatch, capfd):
    def run(*words, exit_code=0):
        monkeypatch.setattr("sys.argv", ["linserve", *map(str, words)])
        monkeypatch.setenv("LINSERVE_URL", server.url)
        code = 0
        try:
            main()
        except SystemExit as stop:
            code = stop.code
        printed = capfd.readouterr()
        assert code == exit_code, printed
        run.stderr = printed.err
        return printed.err if code else printed.out

    return run


def test_from_a_file_to_scores_and_back(run, model):
    name = model.name
    shown = run("train", name, CUSTOMERS, "--target", "Churn")
    assert f"Version 1 of {name} is live" in shown
    assert f"{ok(model.get('metrics'))['auc']:.3f}" in shown
    assert "'CustomerID' was left out" in shown

    options = ["--ignore", "Bill", "--ignore", "Months", "--promote", "false"]
    options += ["--class_weight", '{"Yes": 2}', "--json"]
    version = json.loads(run("train", name, "--target", "Churn", "--firth", CUSTOMERS, *options))
    assert version == ok(model.get(version=2))
    assert (version["options"]["ignore"], version["options"]["firth"]) == (["Bill", "Months"], True)

    scores = list(csv.DictReader(io.StringIO(run("predict", name, CUSTOMERS, "--version", 2))))
    expected = model.score(CUSTOMERS.read_bytes(), version=2)
    assert [float(row["probability_Yes"]) for row in scores] == [
        p for _, p in expected["probabilities"]
    ]
    assert json.loads(run("metrics", name, CUSTOMERS, "--json"))["evaluated_on"] == "posted"
    assert "Answered Yes" in run("metrics", name)
    assert "Version 2" in run("promote", name, 2)
    assert "2 (live)" in run("models", name)
    assert "Version 1" in run("rollback", name)
    candidates = [
        "--candidates",
        '{"name": "[bold]a"}',
        "--candidates",
        '{"name": "b\\u001b[2J", "l2": 9}',
    ]
    compared = run("compare", CUSTOMERS, "--target", "Churn", *candidates)
    assert "\n[bold]a " in compared
    assert "\x1b" not in compared


def test_a_version_is_shown_explained_and_set_against_other_rows(run, model, monkeypatch):
    name, rows = model.name, CUSTOMERS.read_bytes()
    trained = run("train", name, CUSTOMERS, "--target", "Churn", "--l2", 0, "--ignore", "Bill")
    version, shown = ok(model.get()), run("show", name)
    for own in version["importance"]:
        assert re.search(rf"{own['column']} +{own['importance']:.3f}", trained)
    for own in version["coefficients"]:
        assert re.search(rf"{re.escape(own['term'])} +{own['estimate']:.4g} ", shown)

    expected = model.post("explain", rows, accept="text/csv", **{"class": "No"})
    assert run("explain", name, CUSTOMERS, "--class", "No") == expected.text
    assert re.search(r"Months +stable +0\.000", run("drift", name, CUSTOMERS))
    effect = ok(model.post("match", rows, outcome="Bill"))["effect"]
    assert f"is {effect['estimate']:.4g} on" in run("match", name, CUSTOMERS, "--outcome", "Bill")

    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    (part, *_) = ok(model.post("explain", rows))["explanations"][0]["contributions"]
    assert f"({part['contribution']:+.2f})" in run("explain", name, CUSTOMERS).split("C5597")[0]


def test_a_comparison_has_precision_recall_and_time(run):
    command = ["compare", CUSTOMERS, "--target", "Churn", "--kind", "lda"]
    (own,) = json.loads(run(*command, "--json"))["candidates"]
    shown = run(*command)
    assert re.search(r"Precision +Recall +F1 +Log loss +Time", shown)
    assert re.search(rf"{own['precision']:.3f} +{own['recall']:.3f}( +\d+\.\d+){{3}}", shown)


def test_a_version_that_is_held_back_is_said_so_and_can_fail_the_command(run, model):
    command = ["train", model.name, CUSTOMERS, "--target", "Churn"]
    run(*command, "--new", "--require-live")
    assert run.stderr == ""
    assert "already" in run(*command, "--new", exit_code=1)
    assert "Version 1 stays live" in run(*command, "--promote", "if_better")
    assert f"Version 2 of {model.name} was held back" in run.stderr
    assert f"`linserve promote {model.name} 2`" in run.stderr
    run(*command, "--promote", "if_better", "--require-live", exit_code=6)
    assert "Version 3 of" in run("models", model.name)


@pytest.mark.slow
def test_a_named_rollback_can_be_repeated_and_deleting_needs_a_yes(run, model):
    for _ in range(3):
        model.train(B, folds=0)
    for _ in range(2):
        assert "Version 2" in run("rollback", model.name, "--to", 2)
    assert re.search("and any log.*add --yes", run("delete", model.name, exit_code=2))
    run("delete", model.name, "--version", 3, "--yes")
    assert model.numbers() == [1, 2]
    run("delete", model.name, "--yes")
    assert model.get().status_code == 404


@pytest.mark.slow
def test_from_starting_the_log_to_erasing_it(run, model):
    name = model.name
    model.train(CUSTOMERS.read_bytes(), target="Churn", ignore="Bill")
    assert f"run `linserve start-log {name} --days 90`." in run("performance", name, exit_code=1)
    assert "kept for 30 days" in run("start-log", name, "--days", 30, "--columns", "Bill")
    assert "Predictions: 0." in run("performance", name)
    run("predict", name, CUSTOMERS)
    run("predict", name, CUSTOMERS, "--log", "false")
    assert "matched: 0." in run("outcomes", name, CUSTOMERS, "--before", "2020-01-01")
    assert "matched: 120. Unmatched: 0." in run("outcomes", name, CUSTOMERS)
    measured = ok(model.get("performance", by="month"))
    shown = run("performance", name, "--by", "month", "--since", "2020-01-01")
    assert re.search(rf"-01 00:00 +stable +120 +120 +{measured['metrics']['auc']:.3f}", shown)
    assert json.loads(run("performance", name, "--by", "month", "--json")) == measured

    header, *rows = (log := run("log", name)).lstrip("\ufeff").splitlines()
    assert (header, len(rows)) == ("CustomerID,Plan,Months,Bill,Churn", 120)
    model.train(log, target="Churn", promote=False)
    assert "Version 2 has scored them again" in run("performance", name, "--version", 2)
    run("stop-log", name, exit_code=2)
    run("stop-log", name, "--yes")
    assert model.get("log").status_code == 409


def test_an_option_in_a_refusal_is_spelt_as_its_flag(run):
    line = run("train", "m", CUSTOMERS, "--target=Churn", "--kind=lda", "--l2=3", exit_code=1)
    assert "--l2 applies to logistic and softmax; LDA has --shrinkage." in line


def test_files_are_saved_but_never_over_the_input(run, model, tmp_path):
    run("train", model.name, CUSTOMERS, "--target", "Churn")
    run("export", model.name, "-o", tmp_path / "m.joblib")
    assert (tmp_path / "m.joblib").read_bytes() == model.get("export").content
    (tmp_path / "m.json").write_text(run("export", model.name))
    assert "Version 2" in run("import", model.name, tmp_path / "m.json")
    (rows := tmp_path / "rows.csv").write_bytes(CUSTOMERS.read_bytes())
    run("predict", model.name, rows, "-o", rows, exit_code=2)
    assert rows.read_bytes() == CUSTOMERS.read_bytes()


def test_each_failure_has_its_line_and_its_exit_code(run):
    assert "Did you mean 'Churn'?" in run("train", "m", CUSTOMERS, "--target", "Chrun", exit_code=1)
    assert "absent.csv: No such file" in run("predict", "m", "absent.csv", exit_code=1)
    assert "'--l3'" in run("train", "m", CUSTOMERS, "--l3", "1", exit_code=2)
    line = run("models", "--url", f"http://127.0.0.1:{free_port()}", exit_code=3)
    assert "`linserve serve`" in line
    assert line.count("\n") == 1


def test_a_source_takes_flags_of_every_type(run, model, source_root):
    (source_root / "flags.csv").write_bytes(CUSTOMERS.read_bytes())
    flags = ["--target", "Churn", "--l2", "2", "--ignore", "Bill", "--promote", "--json"]
    options = json.loads(run("train", model.name, "--source", "flags.csv", *flags))["options"]
    assert (options["l2"], options["ignore"]) == (2, ["Bill"])


def test_every_option_is_a_flag_with_its_description(run):
    shown = " ".join(run("train", "--help").split())
    assert [name for name in option_names(TrainOptions) if f"{flag(name)} " not in shown] == []
    assert "--promote [true|false|if_better] Whether the new version goes live." in shown
    assert "Columns to leave out. Repeat it for more." in shown


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--standardize", CUSTOMERS], True),
        ([CUSTOMERS, "--standardize"], True),
        (["--standardize", "No", CUSTOMERS], False),
        (["--standardize=false", CUSTOMERS], False),
    ],
)
def test_a_switch_takes_a_value_but_never_the_file(run, server, model, words, expected):
    first = ["--url", server.url, "train", model.name, "--json", "--folds=0", "--target=Churn"]
    assert json.loads(run(*first, *words))["options"]["standardize"] is expected


def test_a_label_is_a_flags_value_though_it_could_be_a_boolean(run, model, tmp_path):
    (path := tmp_path / "rows.csv").write_text(CUSTOMERS.read_text().replace(",Yes", ",gone"))
    shown = run("train", model.name, path, "--target", "Churn", "--positive", "gone", "--json")
    assert json.loads(shown)["options"]["positive"] == "gone"


def test_a_remedy_is_worded_as_a_flag_that_works(run, model, tmp_path):
    rows = CUSTOMERS.read_text().replace("Months", "Months in").splitlines()
    cells = rows[3].split(",")
    cells[rows[0].split(",").index("Months in")] = "many"
    (path := tmp_path / "rows.csv").write_text("\n".join([*rows, ",".join(cells)]))
    command = ["train", model.name, path, "--target", "Churn"]
    refusal = run(*command, exit_code=1)
    assert "`" not in refusal
    flags = re.findall(r"To [\w ]+, use (--[^.]+)\.", refusal)
    assert flags == ["--na-values", "--categorical 'Months in'", "--ignore 'Months in'"]
    for remedy in ["--na-values many", *flags[1:]]:
        shown = run(*command, *shlex.split(remedy))
        assert "To learn the column as a category, use --categorical CustomerID." in shown


def test_a_column_that_is_left_out_is_offered_only_a_remedy_that_works(run, model, tmp_path):
    lines = [f"{n},2024-01-{n % 9 + 1:02},,N{n}x,{n % 7},{n % 2}" for n in range(120)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["row,day,empty,code,x,y", *lines]))
    command = ["train", model.name, path, "--target", "y", "--folds", "0"]
    flags = re.findall(r"To learn [\w ,]+, use (--[^.]+)\.", " ".join(run(*command).split()))
    assert flags == ["--numeric row", "--dates day"]
    version = json.loads(run(*command, *" ".join(flags).split(), "--json"))
    assert [own["name"] for own in version["inputs"]] == ["row", "day", "x"]


def test_a_remedy_that_is_a_request_is_worded_as_a_command(run, model):
    assert "run `linserve models`." in run("metrics", model.name, exit_code=1)
    model.train(CUSTOMERS.read_bytes(), target="Churn", promote=False)
    assert f"run `linserve models {model.name}`." in run("promote", model.name, 9, exit_code=1)
    assert run("metrics", model.name, exit_code=1).endswith(
        "To name a version, use --version. "
        f"To make one live, run `linserve promote {model.name} VERSION`.\n"
    )
    assert "run `linserve export NAME`." in run("import", model.name, CUSTOMERS, exit_code=1)


def test_on_a_terminal_there_is_a_progress_bar_and_the_scores_stay_clean(server, model):
    model.train(CUSTOMERS.read_bytes(), target="Churn")
    screen, terminal = pty.openpty()
    command = [LINSERVE, "predict", model.name, "-", "--url", server.url]
    done = subprocess.run(
        command,
        input=CUSTOMERS.read_bytes(),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    os.close(terminal)
    drawn = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as file:
        while part := file.read(2**16):
            drawn += part
    assert b"Scoring" in drawn
    assert b"100%" in drawn
    assert done.stdout == model.post("predict", CUSTOMERS.read_bytes(), accept="text/csv").content


def test_an_id_cannot_overwrite_its_line_on_a_terminal(run, model, tmp_path, monkeypatch):
    model.train(CUSTOMERS.read_bytes(), target="Churn", folds=0)
    row = {"CustomerID": "C1\rC2\x1b[2J", "Plan": "Yearly", "Months": 3, "Bill": 9}
    (path := tmp_path / "rows.json").write_text(json.dumps([row]))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert r"C1\rC2\x1b[2J" in run("predict", model.name, path)
