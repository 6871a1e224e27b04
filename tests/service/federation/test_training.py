"""Three real servers, as a coordinator's user and a site's owner see them."""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from linserve.federation import protocol
from linserve.federation.job_rows import JobRows
from linserve.federation.members import Share
from linserve.federation.messages import Message
from linserve.federation.shared_table import read_share
from linserve.federation.statistics import Query
from tests.calls import ModelCalls, ok, problem, warned
from tests.federations import SCHEMA, SITES, federation_in, patients

pytestmark = pytest.mark.slow

REQUEST = {"federated": "patients", "sites": SITES, "target": "relapse", "schema": SCHEMA}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with federation_in(tmp_path_factory.mktemp("federation")) as started:
        yield started


@pytest.fixture
def sites(servers):
    servers.reset()
    return servers


@pytest.fixture
def north(sites, request):
    return ModelCalls(sites.servers["north"].client, f"m{abs(hash(request.node.name))}")


def pooled(sites):
    return pd.concat(sites.tables).to_csv(index=False)


def figures(version, name):
    return {(c["class"], c["term"]): c[name] or 0 for c in version["coefficients"]}


def refusal(north, status=422, code="site_refused", **changes):
    detail = problem(north.post("train", REQUEST | changes), status, code)["detail"]
    problem(north.get(), 404, "model_not_found")
    return detail


def assert_same_fit(sites, north, schema=SCHEMA, **options):
    version = north.train(REQUEST | {"schema": schema} | options)
    query = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in options.items()}
    expected = north.train(pooled(sites), target="relapse", far_values="keep", **query)
    for name in ("estimate", "std_error"):
        assert figures(version, name) == pytest.approx(figures(expected, name), rel=1e-7, abs=1e-9)
    sizes = (
        {own["column"]: own["importance"] for own in v["importance"]} for v in (version, expected)
    )
    assert next(sizes) == pytest.approx(next(sizes))
    return version, expected


def test_it_is_the_pooled_fit_of_statsmodels(sites, north):
    version = north.train(REQUEST | {"l2": 0})
    rows = pd.concat(sites.tables)
    rows = rows.assign(y=1 * (rows.relapse == "yes"), blank=1 * rows.dose.isna())
    rows = rows.fillna({"dose": rows.dose.mean(), "ward": "z"})
    fit = smf.logit("y ~ age + dose + blank + ward", rows).fit(disp=0, tol=1e-12)
    found = sorted(
        (c["estimate"], c["std_error"]) for c in version["coefficients"] if c["std_error"]
    )
    np.testing.assert_allclose(found, sorted(zip(fit.params, fit.bse, strict=True)), rtol=1e-8)
    assert (version["n_rows"], version["metrics"]["folds"]) == (600, 5)
    (*_, event) = (own for own in sites.servers["north"].events() if "rounds" in own)
    assert event["rounds"] == len(sites.recorded) < 40
    without_ward = smf.logit("y ~ age + dose + blank", rows).fit(disp=0)
    assert version["tests"][2]["statistic"] == pytest.approx(2 * (fit.llf - without_ward.llf))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": "balanced", "standardize": False, "l2": 30, "holdout": 0.3},
        {"class_weight": {"yes": 4}, "l1": 3, "positive": "no", "threshold": 0.3, "folds": 2},
        {"kind": "lda", "shrinkage": "auto"},
    ],
)
def test_it_is_the_fit_to_the_pooled_rows(sites, north, options):
    version, expected = assert_same_fit(sites, north, **options)
    metrics, theirs = version["metrics"], expected["metrics"]
    assert (metrics["evaluated_on"], metrics["folds"]) == (theirs["evaluated_on"], theirs["folds"])
    assert metrics["n_rows"] == pytest.approx(theirs["n_rows"], abs=10)
    assert metrics["auc"] == pytest.approx(
        theirs["auc"], abs=0.08 if "holdout" in options else 0.02
    )


@pytest.mark.parametrize("options", [{"l2": 0}, {"kind": "logistic"}, {"kind": "lda"}])
def test_a_site_may_lack_a_class_or_a_level(sites, north, options):
    first, second, third = (patients(300, seed, 4) for seed in range(3))
    sites.put([first[first.ward != "a"], second[second.relapse == "yes"], third])
    schema = SCHEMA | {"relapse": ["no", "yes", "twice", "often", "never seen"]}
    version, expected = assert_same_fit(sites, north, schema, folds=0, **options)
    metrics, theirs = version["metrics"], expected["metrics"]
    assert metrics["confusion_matrix"] == theirs["confusion_matrix"]
    for name in ("log_loss", "brier", "top_3_accuracy"):
        assert metrics[name] == pytest.approx(theirs[name])
    assert metrics["auc"] == pytest.approx(theirs["auc"], abs=1e-3)


def test_tables_are_read_as_each_site_saved_them(sites, north):
    first, second, _ = sites.tables
    theirs = second.rename(columns={"age": "Age "}).assign(ward=second.ward.str.upper(), name="x")
    theirs = pd.concat([theirs, theirs[:2].assign(relapse=None)]).iloc[:, ::-1]
    theirs.to_csv(sites.folder / "south/patients.csv", index=False, sep=";", decimal=",")
    first.fillna({"dose": -99_999}).to_parquet(sites.folder / "north/patients.parquet")
    sites.configure("north", source="patients.parquet")
    assert ("far_values", "dose") in warned(north.train(REQUEST | {"folds": 0}))
    sites.configure("north", source="patients.parquet", na_values=[-99_999])
    version, _ = assert_same_fit(sites, north, folds=0)
    assert version["input"]["left_out_rows"] == 2


def test_copies_and_a_patients_visits_do_not_flatter(sites, north):
    rng, names = np.random.default_rng(0), [f"x{index}" for index in range(25)]
    tables = [pd.DataFrame(rng.normal(size=(30, 25)), columns=names) for _ in SITES]
    tables = [pd.concat([t.assign(relapse=rng.choice(["no", "yes"], 30))] * 5) for t in tables]
    for table in tables[1:]:
        table[names] += rng.normal(size=(150, 25)) / 100
        table["patient_id"] = [f"P{1000 + index}" for index in table.index]
    sites.put(tables)
    schema = dict.fromkeys(names, "number") | {"relapse": ["no", "yes"]}
    for name in SITES:
        sites.configure(name, columns=list(schema))
    version = north.train(REQUEST | {"schema": schema})
    assert (version["metrics"]["auc"] < 0.62, ("repeated_rows", None) in warned(version)) == (
        True,
        True,
    )


def test_the_version_is_an_ordinary_one_with_no_rows(sites, north):
    version = ok(
        north.post("train", b"", federated="patients", target="relapse", schema=json.dumps(SCHEMA))
    )
    with closing(sqlite3.connect(sites.folder / "north/linserve.db")) as database:
        query = "select points, row_hashes, outcomes from versions where model = ?"
        assert database.execute(query, [north.name]).fetchall() == [(None, None, None)]
    assert (
        list(
            sites.folder.glob(f"*/federation/{protocol.digest(sites.recorded[0][0][64:])}/private")
        )
        == []
    )
    assert "“north”, “south”, “west”" in north.get("report").text
    assert ok(north.get("metrics", threshold=0.2))["recall"] > version["metrics"]["recall"]
    older = pd.concat(sites.tables).eval("age = age + 15").to_csv(index=False)
    shifts = [ok(north.post("drift", rows)) for rows in (pooled(sites), older)]
    assert [own["score"]["level"] for own in shifts] == ["stable", "large"]
    assert [c["level"] for c in shifts[1]["columns"]] == ["large", "stable", "stable"]
    scores = north.score(older)["probabilities"]
    ok(north.post("import", north.get("export", format="json").content, "application/json"))
    assert north.score(older)["probabilities"] == scores
    updated = ok(north.post("update", patients(100, 1).to_csv(index=False), version=1))
    assert (updated["n_rows"], "federated" in updated["options"]) == (700, False)


def test_a_recording_of_one_site_is_random_and_holds_none_of_its_sums(sites, north):
    north.train(REQUEST | {"l2": 0})
    job, *rounds, _ = [Message.model_validate_json(sent[64:]).root for sent, _ in sites.recorded]
    answers = [answer[64:] for _, answer in sites.recorded[1:-1]]
    share = Share(source="patients.csv", columns=[], sites=[], coordinators=[])
    rows = JobRows.of(read_share(str(sites.folder / "west"), share, job.columns), share, job)
    for sent, answer in zip(rounds, answers, strict=True):
        sums = np.concatenate([rows.sums(Query.of(own, job.columns)) for own in sent.questions])
        bare = protocol.masked(sums, b"", "west", protocol.fresh_keys()[0], {})
        assert (len(bare), protocol.total([answer])) == (len(answer), None)
        pieces = {answer[at : at + 8] for at in range(len(answer) - 7)}
        assert pieces.isdisjoint(bare[at : at + 8] for at in range(0, len(bare), 8))
        assert pieces.isdisjoint(own.tobytes() for own in sums)
    slots = np.frombuffer(b"".join(answers), np.uint8).reshape(-1, protocol.NUMBER_BYTES)
    assert min(stats.chisquare(np.bincount(own, None, 256)).pvalue for own in slots.T) > 1e-9
    assert len(np.unique(slots[:, :8], axis=0)) == len(slots)


@pytest.mark.parametrize(
    ("site", "terms", "reason"),
    [
        ("south", {"coordinators": ["west"]}, "no share 'patients' for 'north'"),
        ("south", {"columns": ["age", "ward", "relapse"]}, "doesn't share 'dose'"),
        ("west", {"sites": [*SITES, "east"], "keys": {"east": "ab" * 32}}, "exactly these sites"),
        ("west", {"min_rows": 201}, "min_rows"),
        ("west", {"min_count": 60}, "min_count"),
        ("west", {"max_terms_per_row": 0.03}, "max_terms_per_row"),
        ("west", {"max_rounds": 4}, "max_rounds"),
        ("west", {"source": "absent.csv"}, "can't be read"),
        ("west", {"keys": {"south": "cd" * 32}}, "fresh key of 'south' is not signed"),
        ("west", {"keys": {"north": "cd" * 32}}, "not signed for this site"),
        ("west", {"keys": {"west": "cd" * 32}}, "lacks its own key"),
    ],
)
def test_a_site_keeps_to_its_own_file(sites, north, site, terms, reason):
    sites.configure(site, **terms)
    detail = refusal(north)
    assert (detail.startswith(f"The site {site!r} refused."), reason in detail) == (True, True)


def test_another_server_cannot_stand_in_for_a_site(sites, north):
    sites.configure("north", keys={"south": "cd" * 32})
    assert "'south' gave an answer that is not signed" in refusal(north)
    sites.configure("north", urls={"south": sites.urls["west"]})
    assert "'south' refused" in refusal(north)
    sites.configure("north")
    sites.change_answer = lambda body: body[:-1] + bytes([body[-1] ^ (len(body) > 100)])
    assert "'west' gave an answer that is not signed" in refusal(north)


@pytest.mark.parametrize(
    ("column", "n_rows", "value", "reason"),
    [
        ("ward", 2, "d", "min_count"),
        ("ward", 1, "Secret", "min_count"),
        ("ward", 9, "Secret", "the schema doesn't list"),
        ("relapse", 9, "Secret", "the schema doesn't list"),
        ("age", 198, 40, "min_count"),
        ("age", 1, "Secret", "can't be read as a number"),
        ("age", 1, 1e200, "too large"),
    ],
)
def test_a_refusal_names_the_column_and_no_cell(sites, north, column, n_rows, value, reason):
    table = sites.tables[1].astype(object)
    table.loc[: n_rows - 1, column] = value
    sites.put([sites.tables[0], table, sites.tables[2]])
    detail = refusal(north)
    assert [own in detail for own in ("'south'", repr(column), reason)] == [True] * 3
    assert "Secret" not in detail + sites.servers["south"].log.read_text()


def test_blanks_are_judged_by_their_total(sites, north):
    for table in sites.tables[:2]:
        table.loc[0, "age"] = None
    sites.put(sites.tables)
    assert "'age' is blank in only 2 rows" in refusal(north, 422, "invalid_rows")
    assert not any(b"Hessian" in sent for sent, _ in sites.recorded)
    sites.tables[2].loc[0, "age"] = None
    sites.put(sites.tables)
    assert_same_fit(sites, north)


def test_every_fold_has_its_share_of_every_site(sites, north):
    assert "A fold would have fewer" in refusal(north, holdout=0.001)
    assert north.train(REQUEST | {"holdout": 0.2})["metrics"]["n_rows"] == 120


def test_a_job_that_ends_while_a_site_reads_leaves_no_rows(sites, north):
    north.train(REQUEST | {"folds": 0})
    content = json.dumps(json.loads(sites.recorded[0][0][64:]) | {"nonce": "late"}).encode()
    sites.send("west", json.dumps({"step": "end", "job": protocol.digest(content)}).encode())
    assert sites.send("west", content).is_success
    assert list(sites.folder.glob(f"west/federation/{protocol.digest(content)}/private")) == []


@pytest.mark.parametrize(
    "option",
    [
        {"flexible": True},
        {"resample": "smote"},
        {"l2": "auto"},
        {"threshold": "f1"},
        {"calibration": "platt"},
        {"far_values": "auto"},
        {"weights": "dose"},
        {"na_values": [71]},
        {"promote": "if_better"},
        {"folds": 11},
        {"source": "patients.csv"},
        {"sites": SITES[:2]},
        {"sites": [*SITES[:2], "south"]},
        {"sites": [*SITES[:2], "http://127.0.0.1:1"]},
        {"schema": None},
        {"schema": SCHEMA | {"relapse": "number"}},
        {"schema": SCHEMA | {"ward": "text"}},
    ],
)
def test_an_option_that_cannot_be_is_refused_by_name_and_troubles_no_site(sites, north, option):
    assert f"`{next(iter(option))}`" in refusal(north, 422, "invalid_option", **option)
    assert sites.recorded == []


def test_a_server_outside_a_federation_says_so(server, model):
    assert "LINSERVE_FEDERATION" in refusal(model, 422, "invalid_federation")
    problem(server.client.post("/federation", content=b"x"), 404, "not_found")


def test_a_site_answers_nothing_twice_or_unsigned_and_logs_who_asked(sites, north):
    sites.configure("south", max_rounds=4)
    refusal(north)
    (opening, _), (first_round, _), *_ = sites.recorded
    west = sites.servers["west"]
    assert "had this request before" in west.client.post("/federation", content=opening).text
    assert "has ended" in west.client.post("/federation", content=first_round).text
    for message in (b"", opening[64:], opening + b" "):
        problem(west.client.post("/federation", content=message), 403, "forbidden")
    problem(sites.servers["south"].client.post("/federation", content=opening), 403, "forbidden")
    asked = [
        e for e in west.events() if e.get("federated_job") == protocol.digest(opening[64:])[:16]
    ]
    assert {(event["coordinator"], event["share"]) for event in asked[:4]} == {
        ("north", "patients")
    }
    assert (asked[0]["columns"], asked[2]["statistics"]) == (
        ["age", "dose", "ward"],
        ["Deviations"],
    )


def test_a_dishonest_coordinator_gets_no_more_than_the_closed_set(sites, north):
    north.train(REQUEST | {"folds": 0})
    job, *rounds, _ = [json.loads(sent[64:]) for sent, _ in sites.recorded]

    def answer(message, sender="north"):
        return sites.send("west", json.dumps(message).encode(), sender)

    assert "its own clock" in answer(job | {"issued_at": time.time() - 400}).text
    assert "another coordinator's" in answer(job | {"nonce": "1"}, "south").text
    content = json.dumps(job | {"nonce": "2"}).encode()
    keys = {name: sites.send(name, content).content.hex() for name in SITES}
    honest = rounds[3] | {"job": protocol.digest(content), "keys": keys}
    own_key = protocol.signed(sites.identities["north"], f"answer to {honest['job']}", bytes(32))
    for stand_in in (own_key.hex(), keys["north"], rounds[3]["keys"]["south"]):
        assert "fresh key of 'south'" in answer(honest | {"keys": keys | {"south": stand_in}}).text
    assert answer(honest).status_code == 200
    assert "had this request before" in answer(honest | {"questions": rounds[4]["questions"]}).text

    question = honest["questions"][0]
    encoder, (age, dose) = question["encoder"], question["encoder"]["numbers"]
    singling_out = age | {"sentinels": [{"value": 41, "share": 0.1}]}
    ward = encoder["categories"][0] | {"levels": ["a", "b", "d", ""]}
    for number, (change, reason) in enumerate(
        [
            ({"statistic": "_Subsample"}, "closed set"),
            ({"encoder": encoder | {"numbers": [singling_out, dose]}}, "other terms"),
            ({"encoder": None}, "other terms"),
            ({"encoder": encoder | {"categories": [ward]}}, "can't make sense"),
            ({"arguments": {"loss": 1, "weights": [[1]]}}, "other terms"),
            ({"arguments": {"loss": 1, "weights": [[1e200]] * 8}}, "too large"),
            ({"has_class": []}, "other terms"),
        ],
        50,
    ):
        refused = answer(honest | {"number": number, "questions": [question | change]})
        assert reason in problem(refused, 422, "site_refused")["detail"]
    for name in SITES:
        sites.send(name, json.dumps({"step": "end", "job": honest["job"]}).encode())


def test_a_site_that_is_slow_killed_or_down_fails_the_job(tmp_path):
    with federation_in(tmp_path, south=["--workers", "2"]) as sites:
        north = ModelCalls(sites.servers["north"].client, "relapse")
        assert_same_fit(sites, ModelCalls(north.client, "several-workers"))

        sites.configure("north", timeout=3)
        sites.change_answer = lambda body: time.sleep(4 * (len(body) > 100)) or body
        assert "'west' did not answer within" in refusal(north, 503, "site_unavailable")
        sites.configure("north")
        sites.change_answer = lambda b: (len(b) > 100 and sites.servers["west"].process.kill()) or b
        for _ in ("killed", "down"):
            assert "'west' can't be reached" in refusal(north, 503, "site_unavailable")
        assert list(tmp_path.glob("north/federation/*/private")) == []
