"""Ways to find rare fraud, on generated rows. Pass the server's URL, if not the default."""

import sys

import httpx
import numpy as np

server = httpx.Client(base_url=sys.argv[1] if sys.argv[1:] else "http://localhost:8000", timeout=60)
random = np.random.RandomState(0)
payments = random.normal(size=(5_000, 4))
is_fraud = payments @ [1.5, -1, 0.5, 0] + random.logistic(size=len(payments)) > 5

body = {
    "rows": payments.tolist(),
    "labels": is_fraud.tolist(),
    "rank_by": "f1",
    "candidates": [
        {"name": "plain"},
        {"name": "class weights", "class_weight": "balanced"},
        {"name": "SMOTE", "resample": "smote"},
        {"name": "focal loss", "focal_gamma": 2},
        {"name": "tuned threshold", "threshold": "f1"},
    ],
}
comparison = server.post("/compare", json=body).raise_for_status().json()

figures = ["precision", "recall", "f1", "auc", "log_loss"]
print(f"{is_fraud.mean():.1%} fraud".ljust(16), *(name.rjust(9) for name in figures))
for candidate in comparison["candidates"]:
    print(candidate["name"].ljust(16), *(f"{candidate[name]:9.3f}" for name in figures))
print(comparison["verdict"])
