"""Fits and saves a peer's model, with the scikit-learn that will load it."""

import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

purpose, table = sys.argv[1], Path(sys.argv[2])
X = pd.read_csv(table)
y = X.pop("y")
numbers = make_column_selector(dtype_include="number")
columns = make_column_transformer(
    (StandardScaler(), numbers), remainder=OneHotEncoder(handle_unknown="ignore")
)
pipeline = make_pipeline(columns, LogisticRegression(max_iter=1000))

if purpose == "validated":
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(pipeline, X, y, cv=folds, method="predict_proba")
    print(roc_auc_score(y, scores[:, 1]))
# With no pipeline around it, which is the quickest that a peer can serve numbers.
model = (
    pipeline.fit(X, y)
    if purpose in ("validated", "pipeline")
    else LogisticRegression().fit(X.to_numpy(), y)
)
if purpose == "mlflow":
    import mlflow.sklearn

    mlflow.sklearn.save_model(
        model, "mlflow", pyfunc_predict_fn="predict_proba", pip_requirements=[]
    )
else:
    joblib.dump(model, f"{purpose}.joblib")
