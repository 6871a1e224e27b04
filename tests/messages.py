"""Messages on a few subjects, made of common words and some that give the subject away."""

import numpy as np

SUBJECTS = {
    "billing": "invoice charged refund payment receipt overcharged",
    "delivery": "parcel courier delayed tracking shipped arrived",
    "login": "password locked username reset signin verification",
    "returns": "broken damaged exchange faulty warranty replacement",
}
COMMON = [
    "hello",
    "please",
    "my",
    "the",
    "was",
    "and",
    "it",
    "today",
    "again",
    "thanks",
    "help",
    "with",
    "about",
    "your",
    "team",
    "still",
]


def messages(n_rows, seed=0, n_subjects=4):
    rng, names = np.random.default_rng(seed), list(SUBJECTS)[:n_subjects]
    labels, texts = rng.choice(names, n_rows).tolist(), []
    for label in labels:
        meant = label if rng.random() < 0.9 else rng.choice(names)
        words = [*rng.choice(COMMON, 6), *rng.choice(SUBJECTS[meant].split(), 2)]
        texts.append(" ".join(rng.permutation(words)).capitalize() + ".")
    return texts, labels
