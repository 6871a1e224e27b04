"""FastAPI around a scikit-learn pipeline."""

from typing import Any

import joblib
import pandas as pd
from fastapi import FastAPI
from pydantic import BaseModel

app, pipeline = FastAPI(), joblib.load("pipeline.joblib")


class Rows(BaseModel):
    rows: list[dict[str, Any]]


# Async, which spares it the hop to a thread.
@app.post("/predict_proba")
async def predict_proba(body: Rows):
    return {"probabilities": pipeline.predict_proba(pd.DataFrame(body.rows)).tolist()}
