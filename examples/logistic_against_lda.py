"""Logistic regression against LDA on 17 watermelons. Pass the server's URL, if not the default."""

import json
import sys
from pathlib import Path

import httpx

server = httpx.Client(base_url=sys.argv[1] if sys.argv[1:] else "http://localhost:8000", timeout=60)
melons = json.loads(Path(__file__).with_name("watermelon.json").read_text())
candidates = [{"name": "logistic", "l2": 0}, {"name": "lda", "kind": "lda"}]

for title, folds in [("On the rows that they learnt", 0), ("Cross-validated", 5)]:
    body = melons | {"candidates": candidates, "folds": folds}
    comparison = server.post("/compare", json=body).raise_for_status().json()
    print(title)
    for candidate in comparison["candidates"]:
        low, high = candidate["intervals"]["auc"]
        print(
            f"  {candidate['name']:<9}accuracy {candidate['accuracy']:.3f}  "
            f"AUC {candidate['auc']:.3f} ({low:.2f} to {high:.2f})"
        )
print(comparison["verdict"])
