"""Copies and repeating IDs, by every way in which rows are judged."""

import numpy as np
import pandas as pd
import pytest

from tests.calls import ok, types, warned


def visits(n_patients=50, jitter=0.0, **ids):
    """Noise, four times for each patient, who has one label."""
    random = np.random.default_rng(0)
    patient = random.permutation(np.repeat(np.arange(n_patients), 4))
    X = random.normal(size=(n_patients, 30))[patient] + random.normal(0, jitter, (len(patient), 30))
    named = {name: [spell.format(1000 + 7 * n) for n in patient] for name, spell in ids.items()}
    return pd.DataFrame(X).add_prefix("f").assign(y=patient % 2, **named)


def as_csv(frame):
    return frame.to_csv(index=False)


def test_a_table_posted_four_times_is_judged_on_the_folds_that_it_has_once(model):
    once = visits().drop_duplicates()
    alone = model.train(as_csv(once), target="y", l2=1)
    version = model.train(as_csv(pd.concat([once] * 4)), target="y", l2=4)
    assert warned(version) - warned(alone) == {("repeated_rows", None)}
    for figure in ("auc", "log_loss"):
        assert version["metrics"][figure] == pytest.approx(alone["metrics"][figure])
    assert "better than chance" in model.get("report", version=2).text

    options = {"target": "y", "l2": 4, "candidates": '[{"features": ["f0"]}, {"name": "all"}]'}
    answer = ok(
        model.client.post("/compare", content=as_csv(pd.concat([once] * 4)), params=options)
    )
    assert answer["candidates"][1]["auc"] == version["metrics"]["auc"]
    assert ("repeated_rows", None) in warned(answer)


@pytest.mark.parametrize(
    ("name", "spell", "options"),
    [
        ("patient_id", "{}", {}),
        ("Subject", "S{}", {}),
        ("device_id", "d-{}", {}),
        ("MRN", "00{}", {}),
        ("patient_nbr", "{}", {}),
        ("username", "kim{}", {}),
        ("token", "0a1b2c3d-0000-4000-8000-00000000{}", {}),
        ("contact", "u{}@example.com", {}),
        ("who", "x{}", {"id_column": "who"}),
        ("patient_id", "{}", {"ignore": "patient_id", "holdout": 0.3}),
    ],
)
def test_a_repeating_id_groups_the_rows_as_group_by_does(model, name, spell, options):
    frame = visits(jitter=0.1, **{name: spell})
    file = as_csv(frame.assign(visit_id=np.arange(len(frame))))
    version = model.train(file, target="y", **options)
    stated = model.train(file, target="y", group_by=name, **options)
    assert (types(version)[name], ("repeated_rows", name) in warned(version)) == ("ignored", True)
    assert version["metrics"] == stated["metrics"]
    assert version["metrics"]["intervals"]["auc"][0] < 0.5


def test_a_few_stores_a_learnt_id_and_an_order_in_time_make_no_groups(model):
    frame = visits(jitter=0.1, patient_id="{}").assign(store_id=np.arange(200) % 5, t=range(200))
    for left_out, options in [
        (["patient_id", "t"], {"ignore": "store_id"}),
        (["t"], {"categorical": "patient_id"}),
        ([], {"order_by": "t"}),
    ]:
        version = model.train(as_csv(frame.drop(columns=left_out)), target="y", **options)
        assert "repeated_rows" not in {code for code, _ in warned(version)}


def test_a_class_of_one_row_and_its_copies_cannot_be_judged(model, source_root):
    frame = visits()
    file = as_csv(frame.assign(y=frame.f0 == frame.f0[0]))
    (source_root / f"{model.name}.csv").write_text(file)
    for body in (file, {"source": f"{model.name}.csv"}):
        assert model.train(body, target="y")["metrics"]["evaluated_on"] == "training"


def test_a_source_finds_copies_beside_an_id_and_an_id_that_only_later_files_repeat(
    model, source_root
):
    visits().assign(order_id=[0, *range(199)]).to_parquet(source_root / f"{model.name}.parquet")
    version = model.train({"source": f"{model.name}.parquet", "target": "y"})
    assert ("repeated_rows", None) in warned(version)

    (folder := source_root / model.name).mkdir()
    for month in range(2):
        x, who = np.random.default_rng(month).normal(size=10_000), np.arange(10_000)
        pd.DataFrame({"customer_id": who, "x": x, "y": who % 2}).to_parquet(
            folder / f"{month}.parquet"
        )
    version = model.train({"source": model.name, "target": "y"})
    assert ("repeated_rows", "customer_id") in warned(version)


@pytest.mark.parametrize("ids", [{}, {"patient_id": "P{}"}])
@pytest.mark.parametrize("n_patients", [50, 1200])
def test_a_source_keeps_them_together_across_its_files(model, source_root, n_patients, ids):
    frame = visits(n_patients, 0.1 * len(ids), **ids)
    (folder := source_root / model.name).mkdir()
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), 3)):
        frame.iloc[rows].to_parquet(folder / f"{index}.parquet", index=False)
    version = model.train({"source": model.name, "target": "y"})
    assert ("repeated_rows", next(iter(ids), None)) in warned(version)
    low, high = version["metrics"]["intervals"]["auc"]
    assert low < 0.5 < high
