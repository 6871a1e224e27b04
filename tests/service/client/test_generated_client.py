"""A client that openapi-python-client makes from the OpenAPI document."""

import importlib
import os
import shutil
import subprocess

import pytest

from tests.datasets import B
from tests.servers import TOOLS

pytestmark = pytest.mark.slow


def test_it_trains_scores_and_follows_outcomes(server, model, tmp_path, monkeypatch):
    # It pins another httpx, so it is installed apart.
    if not (generator := shutil.which("openapi-python-client")) and "CI" not in os.environ:
        pytest.skip("needs openapi-python-client on the PATH")
    command = [generator, "generate", "--url", f"{server.url}/openapi.json", "--meta", "none"]
    printed = subprocess.check_output(
        [*command, "--output-path", tmp_path / "generated"],
        env=os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"},
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert printed.count("WARNING") == printed.count("Unsupported content type")
    monkeypatch.syspath_prepend(tmp_path)
    types = importlib.import_module("generated.models")

    def call(route, body=None, **query):
        given = {"body": body} if body else {}
        return importlib.import_module(f"generated.api.{route}").sync(
            model.name, client=client, **given, **query
        )

    with importlib.import_module("generated").Client(server.url) as client:
        assert (
            call("train.train", types.TrainJsonBody(rows=B["rows"], labels=B["labels"])).version
            == 1
        )
        assert call("score_and_judge.start_log", types.StartLogLogOptions(days=1)).days == 1
        for rows in ([[0], [1]], [{"x0": 0}, {"x0": 1}]):
            answer = call(
                "score_and_judge.predict_proba",
                types.PredictProbaJsonBody.from_dict({"rows": rows}),
            )
            assert answer.probabilities == model.score({"rows": rows}, log=False)["probabilities"]
        labels = types.OutcomesJsonBody(rows=[[id] for id in answer.ids], labels=[0, 1])
        assert call("follow_outcomes.outcomes", labels).matched == 2
        assert call("follow_outcomes.show_performance", version=1).metrics.accuracy == 1
        assert call("manage.show").coefficients[1].term == "x0"
