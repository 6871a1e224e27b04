import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from linserve_core import Model, fit
from linserve_core.data.columns import Features
from linserve_core.features.ngrams import words_of
from linserve_core.features.text import Texts
from tests.messages import messages


def fitted(texts, labels, **options):
    return fit(pd.DataFrame({"text": texts}), labels, text=["text"], **options)


def test_its_terms_are_those_of_scikit_learns_tf_idf():
    texts, labels = messages(200)
    model, plain = fitted(texts, labels), [text.lower().rstrip(".") for text in texts]
    features = Features.from_array(pd.DataFrame({"text": texts})).with_texts(["text"])
    terms = model.encoder.texts.transform(model.encoder.coded(features)).toarray()
    (own,) = model.encoder.texts
    for prefix, options in {
        "w": {"ngram_range": (1, 2)},
        "c": {"analyzer": "char_wb", "ngram_range": (2, 5)},
    }.items():
        peer = TfidfVectorizer(sublinear_tf=True, min_df=3, **options)
        expected = peer.fit_transform(plain).toarray()
        indices = [own.indices[prefix + name] for name in peer.get_feature_names_out()]
        assert len(indices) == sum(ngram[0] == prefix for ngram in own.ngrams)
        assert_allclose(terms[:, indices], expected, atol=1e-4)


@pytest.mark.parametrize("n_subjects", [2, 4])
def test_it_learns_the_subject_in_spite_of_typos(n_subjects):
    model, (texts, labels) = fitted(*messages(500, 0, n_subjects)), messages(500, 1, n_subjects)
    mistyped = [" ".join(word[:-1] + "x" for word in text.split()) for text in texts]
    for own in (texts, mistyped):
        assert (model.predict(pd.DataFrame({"text": own})) == labels).mean() > 0.88


def test_text_that_says_nothing_gets_a_strong_penalty():
    texts, _ = messages(600)
    model = fitted(texts, np.random.default_rng(1).random(600) < 0.5)
    assert np.ptp(model.predict_proba(pd.DataFrame({"text": messages(200, 1)[0]}))[:, 1]) < 0.15


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Can’t LOG-in!", ["can't", "log", "in", "!"]),
        ("请发a@b.com，看https://x.cn/a，退", ["请", "发", "<email>", "看", "<link>", "退"]),
        ("12 W 34th St; 5 Rue de Rivoli; Berliner Straße 12; SW1A 2AA", ["<street>"] * 4),
        ("555–867–5309 or acme.com/u/jo", ["<digits>", "or", "<link>"]),
        ("3 weeks on the road", ["3", "weeks", "on", "the", "road"]),
        ("退款，OK", ["退", "款", "ok"]),
        ("मेरा पैसा वापस।", ["मेरा", "पैसा", "वापस"]),
        ("ann@example.com or +44 (20) 7946-0000", ["<email>", "or", "<digits>"]),
        ("at 12 Baker Street, see https://example.com/u/7", ["at", "<street>", "see", "<link>"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_nothing_rare_or_private_is_stored():
    texts, labels = messages(300)
    texts = [f"{text} zed@corp.example 4111-1111-1111-1111" for text in texts]
    texts[:2] = ["Quixote Quixote Quixote wrote"] * 2
    stored = fitted(texts, labels).model_dump_json()
    assert [part for part in ("uix", "zed", "corp", '4111"', "w4111") if part in stored] == []
    assert "winvoice" in stored


def test_many_weights_are_stored_compactly_and_exactly():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(200)]
    labels = np.arange(600) % 30
    texts = [" ".join([words[label], *rng.choice(words, 5)]) for label in labels]
    model = fitted(texts, labels)
    stored = model.model_dump_json()
    assert len(stored) < 8 * model.weights.size
    assert (Model.model_validate_json(stored).weights == model.weights).all()


def test_a_class_of_one_row_does_not_upset_the_choice_of_penalty():
    texts, labels = messages(12)
    model = fitted(texts, ["rare", *labels[1:]], classes=["rare", *set(labels[1:])])
    assert (
        0.01
        < model.predict_proba(pd.DataFrame({"text": texts}))[:, model.classes.index("rare")].mean()
        < 0.2
    )


def test_choosing_a_penalty_learns_no_vocabulary_of_its_own(monkeypatch):
    texts, labels = messages(60)
    frame, learnt, learn = pd.DataFrame({"x": np.arange(60), "text": texts}), [], Texts.learn
    monkeypatch.setattr(Texts, "learn", lambda *own: learnt.append(1) or learn(*own))
    fit(frame, labels, text=["text"], l2="auto")
    assert len(learnt) == 1
