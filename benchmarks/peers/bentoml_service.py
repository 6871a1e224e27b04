"""BentoML around a scikit-learn model."""

import bentoml
import joblib
import numpy as np


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Scorer:
    def __init__(self):
        self.model = joblib.load("bare.joblib")

    @bentoml.api
    async def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(rows)
