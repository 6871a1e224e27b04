"""The Open Inference Protocol, through Triton's own client and as MLServer's writes it."""

import gzip
import json
from contextlib import closing

import numpy as np
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.calls import ModelCalls, ok
from tests.datasets import noisy_classes

X, Y = noisy_classes(0, n_rows=60, n_columns=3)
RECORDS = [
    {"age": age, "plan": plan, "paid": age > 40}
    for age, plan in zip(
        np.linspace(20, 70, 30).tolist(), ["basic", "prö", "pro"] * 10, strict=True
    )
]
ONE = {"name": "input", "datatype": "FP64", "shape": [1, 3], "data": [1, 2, 3]}


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(server.url.removeprefix("http://"))) as connected:
        yield connected


@pytest.fixture(scope="module")
def numeric(server):
    model = ModelCalls(server.client, "tensors")
    for labels in (Y * 7, Y == 1, np.array(["né", "yes"])[Y]):
        model.train({"rows": X.tolist(), "labels": labels.tolist()})
    return model


def tensor(name, values, binary):
    sent = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return sent.set_data_from_numpy(values, binary_data=binary)


def predictions(result):
    return [
        p.decode() if isinstance(p, bytes) else p for p in result.as_numpy("predict")[:, 0].tolist()
    ]


def test_health_and_metadata(server, client, numeric):
    assert [client.is_server_live(), client.is_server_ready()] == [True, True]
    assert ok(server.client.get("/v2/health/ready")) == {"ready": True}
    assert client.get_server_metadata()["extensions"] == [
        "binary_tensor_data",
        "model_configuration",
    ]
    ready = [
        client.is_model_ready(*which)
        for which in [["tensors"], ["tensors", "1"], ["tensors", "9"], ["x"]]
    ]
    assert ready == [True, True, False, False]
    described = client.get_model_metadata("tensors", "1")
    assert described["versions"] == ["1", "2", "3"]
    assert [list(t.values()) for t in described["inputs"] + described["outputs"]] == [
        ["input", "FP64", [-1, 3]],
        ["predict", "INT64", [-1, 1]],
        ["predict_proba", "FP64", [-1, 2]],
    ]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(("version", "dtype"), [("1", "float32"), ("2", "int16"), ("", "float64")])
def test_one_tensor_scores_as_the_same_rows_do(client, numeric, binary, version, dtype):
    rows = X.astype(dtype)
    expected = numeric.score({"rows": rows.tolist()}, version=version or 3)
    outputs = [triton.InferRequestedOutput(name, binary) for name in ("predict_proba", "predict")]
    for wanted in (outputs, None):
        result = client.infer(
            "tensors", [tensor("any", rows, binary)], version, wanted, request_id="r1"
        )
        assert result.as_numpy("predict_proba").tolist() == expected["probabilities"]
        assert repr(predictions(result)) == repr(expected["predictions"])
        answer = result.get_response()
        assert (answer["id"], answer["model_version"]) == ("r1", version or "3")
        assert ("data" in answer["outputs"][0]) == (not binary and wanted is not None)


@pytest.mark.parametrize("binary", [True, False])
def test_a_tensor_for_each_column_takes_text_blanks_and_any_order(client, model, binary):
    model.train({"rows": RECORDS, "labels": Y[:30].tolist()})
    assert [t["datatype"] for t in client.get_model_metadata(model.name)["inputs"]] == [
        "FP64",
        "BYTES",
        "BYTES",
    ]
    columns = {
        "paid": np.array([True, False]),
        "plan": np.array([["prö"], ["gold"]], dtype=object),
        "age": np.array([[np.nan], [33]]),
        "unused": np.array([1, 2]),
    }
    inputs = [tensor(name, values, binary) for name, values in columns.items()]
    result = client.infer(
        model.name, inputs, parameters={"threshold": 0}, request_compression_algorithm="gzip"
    )
    expected = model.score({"rows": [[None, "prö", True], [33, "gold", False]]})
    assert result.as_numpy("predict_proba").tolist() == expected["probabilities"]
    assert predictions(result) == [1, 1]
    assert json.loads(result.get_response()["parameters"]["warnings"]) == expected["warnings"] != []


@pytest.mark.parametrize("binary", [True, False])
def test_blank_text_and_single_precision_codes_find_their_levels(client, model, binary):
    rows = [[None, 0.1], ["a", 0.2], ["a", 0.1], ["None", 0.2]]
    model.train({"rows": rows * 3, "labels": [1, 0, 0, 1] * 3, "categorical": ["x0", "x1"]})
    texts, codes = np.array([np.nan, "a", "a", "None"], object), np.array([0.1, 0.2] * 2, "float32")
    result = client.infer(model.name, [tensor("x0", texts, binary), tensor("x1", codes, binary)])
    assert result.as_numpy("predict_proba").tolist() == model.score({"rows": rows})["probabilities"]
    assert "unseen" not in str(result.get_response().get("parameters"))


def test_json_may_be_nested_or_one_flat_row_and_is_counted(server, numeric):
    expected = numeric.score({"rows": [[1, 2, 3]]})["probabilities"][0]
    for change in (
        {},
        {"data": [[1, 2, 3]]},
        {"shape": [3]},
        {"datatype": "BYTES", "data": list("123")},
    ):
        body = {"inputs": [ONE | change]}
        predict, proba = ok(server.client.post("/v2/models/tensors/infer", json=body))["outputs"]
        assert (predict["parameters"], proba["data"]) == ({"content_type": "str"}, expected)
        assert json.loads(proba["parameters"]["classes"]) == ["né", "yes"]
    assert 'route="/v2/models/{name}/infer",status="200"' in server.client.get("/metrics").text


def typed(content_type):
    return {"parameters": {"content_type": content_type}}


def infer(model, content_type, inputs, version=1, **rest):
    path = f"/v2/models/{model.name}/versions/{version}/infer"
    return model.client.post(path, json={"inputs": inputs} | typed(content_type) | rest)


def column(name, datatype, data, content_type=None):
    sent = {"name": name, "shape": [len(data), 1], "datatype": datatype, "data": data}
    return sent | (typed(content_type) if content_type else {})


def as_frame(response):
    """As MLServer's pandas codec reads it: a row for each element, whatever the shape."""
    return {
        output["name"]: list(map(json.loads, output["data"]))
        if output["parameters"].get("content_type") == "pd_json"
        else output["data"]
        for output in ok(response)["outputs"]
    }


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_of_mlservers_codecs_can_decode_its_answer(numeric, version):
    expected = numeric.score({"rows": X[:4].tolist()}, version=version)
    labels, probabilities = expected["predictions"], expected["probabilities"]
    inputs = [column(f"x{index}", "FP64", X[:4, index].tolist()) for index in range(3)]

    def answer(content_type, *outputs):
        return as_frame(infer(numeric, content_type, inputs, version, outputs=outputs))

    predict, proba = {"name": "predict"}, {"name": "predict_proba"}
    assert answer("pd") == answer("np") == {"predict": labels}
    assert answer("pd", predict, proba) == {"predict": labels, "predict_proba": probabilities}
    flat = {"predict_proba": np.ravel(probabilities).tolist()}
    assert answer("np", proba) == answer("pd", proba) == flat
    assert answer("pd", proba | typed("pd")) == {"predict_proba": probabilities}
    assert answer(None, predict | typed("pd_json")) == {"predict": labels}
    # Its string codec makes "" of anything but text.
    assert answer("str") == {"predict": [str(label).lower() for label in labels]}
    assert list(map(json.loads, answer("str", proba)["predict_proba"])) == probabilities


def test_each_input_is_decoded_by_its_own_content_type(client, model):
    rows = [
        {"mixed": "a", "paid": True, "text": [0.5, 1], "plan": "prö", "day": "2020-01-02T03:04:00"},
        {"mixed": 1, "paid": None, "text": None, "plan": "", "day": "2021-01-02T03:04:00"},
        {"mixed": None, "paid": False, "text": [2, 0.5], "plan": "a", "day": None},
    ]
    model.train({"rows": rows * 4, "labels": [0, 1, 1] * 4, "categorical": ["day", "mixed"]})
    expected = model.score({"rows": rows})["probabilities"]
    inputs = [
        column("mixed", "BYTES", ['"a"', "1", "null"], "pd_json"),
        column("paid", "BYTES", ["true", "null", "false"], "pd_json"),
        column("text", "BYTES", ["[0.5,1]", "null", "[2,0.5]"], "pd_json"),
        column("plan", "BYTES", ["cHLDtg==", "", "YQ=="], "base64"),
        column("day", "BYTES", [row["day"] for row in rows], "datetime"),
    ]
    answer = infer(model, "pd", inputs, outputs=[{"name": "predict_proba"} | typed("pd")])
    assert as_frame(answer) == {"predict_proba": expected}

    in_binary = [tensor(i["name"], np.array(i["data"], object), True) for i in inputs]
    for sent, given in zip(in_binary, inputs, strict=True):
        sent._parameters |= given["parameters"]
    assert client.infer(model.name, in_binary).as_numpy("predict_proba").tolist() == expected


def binary_body(change, data):
    head = json.dumps({"inputs": [ONE | {"parameters": {"binary_data_size": len(data)}} | change]})
    return head.encode() + data, {"inference-header-content-length": str(len(head))}


def json_body(*changes, **rest):
    return json.dumps({"inputs": [ONE | change for change in changes]} | rest).encode(), {}


REFUSALS = {
    "not valid JSON": (b"[" * 5000, {}),
    "is not valid JSON": json_body({"datatype": "BYTES", "data": ["\ud800"] * 3}),
    "inputs: Field required": (b"{}", {}),
    "inputs.0.datatype": json_body({"datatype": "FP128"}),
    "inputs.0.shape.0": json_body({"shape": [-1, 3]}),
    "outputs.0.name": json_body({}, outputs=[{"name": "scores"}]),
    "`classification`": json_body(
        {}, outputs=[{"name": "predict", "parameters": {"classification": 1}}]
    ),
    "doesn't fit its shape, [2, 3]": json_body({"shape": [2, 3], "data": [[1, 2], [3, 4, 5, 6]]}),
    "the model needs 3": json_body({"shape": [1, 2], "data": [1, 2]}),
    "no rows": json_body({"shape": [0, 3], "data": []}),
    "the limit is": json_body({"shape": [2**30, 0], "data": []}),
    "infinite": json_body({"data": [1, float("inf"), 3]}),
    "too large": json_body({"data": [1, 10**400, float("nan")]}),
    "is too large": json_body({"data": [1, 10**400, None]}),
    "is not a number": json_body({"data": [1, "two", 3]}),
    "[N] or [N, 1]": json_body({}, {}),
    "no column 'x2'": json_body(*({"name": n, "shape": [1], "data": [1]} for n in ("x0", "x1"))),
    "`threshold`": json_body({}, parameters={"threshold": 7}),
    "of the request is 'base64'": json_body({}, **typed("base64")),
    "of the output 'predict' is [1]": json_body({}, outputs=[{"name": "predict"} | typed([1])]),
    "of the input 'input' is 'image'": json_body(typed("image")),
    "`content_type` base64": json_body(column("x0", "BYTES", ["a b="], "base64")),
    "the `content_type` base64": json_body(column("x0", "BYTES", ["/w=="], "base64")),
    "`content_type` pd_json": json_body(column("x0", "BYTES", ["1,2"], "pd_json")),
    "the `content_type` pd_json": json_body(typed("pd_json")),
    "no column 'x0'": json_body({"name": "age", "shape": [3]}, **typed("pd")),
    "fit its shape": binary_body({}, bytes(23)),
    "its shape": binary_body({"datatype": "BYTES"}, b"\xff" * 12),
    "not UTF-8": binary_body({"datatype": "BYTES"}, b"\1\0\0\0\xff" * 3),
    "goes on past": binary_body({"parameters": {"binary_data_size": 24}}, bytes(32)),
    "has not got": binary_body({"parameters": {"binary_data_size": 24}}, bytes(8)),
    "Inference-Header": (b"{}", {"inference-header-content-length": "9"}),
    "one whole stream": (gzip.compress(b"{}")[:-4], {"content-encoding": "gzip"}),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_bad_request_gets_the_protocols_own_form_of_error(server, numeric, words):
    body, headers = REFUSALS[words]
    response = server.client.post("/v2/models/tensors/infer", content=body, headers=headers)
    assert (response.status_code, list(response.json())) == (400, ["error"])
    assert words in response.json()["error"]


def test_the_client_raises_our_sentence_and_other_sites_are_refused(server, client, numeric):
    with pytest.raises(InferenceServerException, match="There is no model 'absent'"):
        client.infer("absent", [tensor("input", X, True)])
    foreign = {"origin": "https://other.example"}
    response = server.client.post(
        "/v2/models/tensors/infer", json={"inputs": [ONE]}, headers=foreign
    )
    assert (response.status_code, list(response.json())) == (403, ["error"])


def test_json_may_start_with_a_byte_order_mark(server, numeric):
    body = json.dumps({"inputs": [ONE]})
    plain, marked = (
        ok(server.client.post("/v2/models/tensors/infer", content=body.encode(encoding)))
        for encoding in ("utf-8", "utf-8-sig")
    )
    assert marked == plain


def test_tritons_configuration_and_raw_binary_form(server, client, numeric):
    configured = client.get_model_config("tensors", "1")
    assert configured["input"] == [{"name": "input", "data_type": "TYPE_FP64", "dims": [3]}]
    assert [own["data_type"] for own in configured["output"]] == ["TYPE_INT64", "TYPE_FP64"]

    def infer(name, body):
        headers = {"inference-header-content-length": "0"}
        return server.client.post(f"/v2/models/{name}/infer", content=body, headers=headers)

    def probabilities(answer):
        length = int(answer.headers["inference-header-content-length"])
        result = client.parse_response_body(answer.content, header_length=length)
        return result.as_numpy("predict_proba").tolist()

    expected = numeric.score({"rows": X[:2].tolist()})["probabilities"]
    assert probabilities(infer("tensors", X[:2].tobytes())) == expected
    assert "rows of 3 FP64" in infer("tensors", X[0].astype("f4").tobytes()).json()["error"]
    assert infer("tensors", b"").status_code == 400
    plans = ModelCalls(server.client, "raw-plans")
    plans.train({"rows": RECORDS, "target": "paid", "features": ["plan"], "folds": 0})
    expected = plans.score({"rows": [["prö"]]})["probabilities"]
    assert probabilities(infer(plans.name, "prö".encode())) == expected
