import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from linserve_core import fit
from linserve_core.analysis.coefficients import coefficients

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.normal(50, 12, 900),
        "pay": RNG.lognormal(10, 0.4, 900),
        "sex": RNG.choice(["f", "m"], 900),
        "arm": RNG.choice(["a", "b", "c"], 900),
    }
)
Y = ((X["age"] - 50) / 12 * (X["sex"] == "m") + RNG.logistic(size=900) > 0).astype(int)


@pytest.mark.parametrize("pair", [("age", "pay"), ("sex", "age"), ("age", "arm"), ("sex", "arm")])
def test_it_is_the_product_of_statsmodels(pair):
    expected = smf.logit("y ~ age + pay + sex + arm + " + "*".join(pair), X.assign(y=Y)).fit(disp=0)
    own = {
        frozenset(c.term.split(":")): (c.estimate, c.std_error)
        for c in coefficients(fit(X, Y, l2=0, interactions=[list(pair)]))
        if c.std_error
    }
    names = expected.params.index.str.replace("[T.", "=").str.replace("]", "")
    keys = [frozenset(name.replace("Intercept", "(intercept)").split(":")) for name in names]
    assert own.keys() == set(keys)
    assert_allclose([own[key] for key in keys], np.c_[expected.params, expected.bse], rtol=1e-6)


def test_lda_takes_it():
    model = fit(X, Y, kind="lda", interactions=[["age", "sex"], ["age", "pay"]])
    terms = pd.get_dummies(X, drop_first=True, dtype=float)
    terms = terms.assign(a=X["age"] * (X["sex"] == "m"), b=X["age"] * X["pay"])
    plain = fit(terms, Y, kind="lda")
    assert_allclose(model.predict_proba(X), plain.predict_proba(terms), atol=1e-8)
    peer = LinearDiscriminantAnalysis().fit(terms, Y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(terms), atol=2e-3)
