"""Scoring records with an ONNX export."""

import numpy as np
import onnxruntime


def run_onnx(file, rows):
    session = onnxruntime.InferenceSession(file)
    feeds = {}
    for tensor in session.get_inputs():
        cells = [[row[tensor.name.removesuffix("_")]] for row in rows]
        if tensor.type == "tensor(string)":
            feeds[tensor.name] = np.array([[cell or ""] for (cell,) in cells], dtype=object)
        else:
            feeds[tensor.name] = np.array(cells, dtype=np.float64).reshape(len(rows), -1)
    return session, *session.run(None, feeds)
