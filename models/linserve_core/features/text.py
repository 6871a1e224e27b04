"""Text as TF-IDF: a term for each n-gram, which counts for more the rarer it is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, count
from typing import NamedTuple, Self

import numpy as np

from linserve_core.checks import Rule, are_distinct, are_shares, within
from linserve_core.data.columns import Category
from linserve_core.data.dataset import Dataset
from linserve_core.data.labels import count_scores
from linserve_core.errors import LinserveError
from linserve_core.features.base import Coded, FeatureKind, Term
from linserve_core.features.expression import Expression
from linserve_core.features.ngrams import LONGEST_TEXT, WORD, Occurrences, find_ngrams
from linserve_core.limits import MAX_NGRAMS, MAX_WEIGHTS_OF_TEXT
from linserve_core.matrices.sparse import SparseMatrix
from linserve_core.options import FitOptions
from linserve_core.records import Array, Floats, Indices, Record

_FEWEST_ROWS = 3
_CHARACTERS_TO_LEARN_FROM, _CHARACTERS_AT_ONCE = 4_000_000, 2_000_000
_WEIGHTS_AT_ONCE = 2**20


class Entries(NamedTuple):
    """The terms that aren't 0, by row and then by term."""

    rows: Indices
    terms: Indices
    values: Floats


class TextEncoding(Record):
    """One text column's n-grams. A row's words have a length of 1, and so have its letters."""

    name: str
    ngrams: list[str]
    """`w` and then a word or two, or `c` and then a run of letters."""
    rarities: Array
    """Each one's inverse document frequency."""
    means: Array

    @cached_property
    def indices(self) -> dict[str, int]:
        return {ngram: index for index, ngram in enumerate(self.ngrams)}

    @cached_property
    def _is_word(self) -> Indices:
        return np.array([ngram[0] == WORD for ngram in self.ngrams], np.intp)

    def weighed(self, rows: Indices, terms: Indices, counts: Indices) -> Entries:
        values = (1 + np.log(counts)) * self.rarities[terms]
        groups = 2 * rows + self._is_word[terms]
        return Entries(rows, terms, values / np.sqrt(np.bincount(groups, values * values))[groups])

    def entries(self, texts: Sequence[str]) -> Entries:
        """Of any number of texts, a few at a time."""
        parts = [
            (start, _counted(find_ngrams(some, self.indices.get))) for start, some in _runs(texts)
        ]
        shifted = [self.weighed(*own)._replace(rows=own[0] + start) for start, own in parts]
        return Entries(*map(np.concatenate, zip(*shifted, strict=True)))

    def scores(self, weights: Floats, texts: Sequence[str]) -> Floats:
        """Rows × scores, from terms × scores."""
        scores = np.zeros((len(texts), weights.shape[1]))
        for start, some in _runs(texts, _WEIGHTS_AT_ONCE // weights.shape[1]):
            rows, terms, values = self.entries(some)
            firsts = np.flatnonzero(np.diff(rows, prepend=-1))
            if len(firsts):
                scores[start + rows[firsts]] = np.add.reduceat(
                    weights[terms] * values[:, None], firsts
                )
        return scores

    def word_scores(self, weights: Floats, text: str) -> dict[str, float]:
        """One score of one text, shared among the words that its n-grams came from."""
        found = find_ngrams([text], self.indices.get)
        rows, terms, counts = _counted(found)
        each = weights[terms] * self.weighed(rows, terms, counts).values / counts
        shares, positions = each[np.searchsorted(terms, found.ngrams)], found.positions
        of_pairs = slice(len(shares) - found.n_pairs, None)
        shares[of_pairs] /= 2
        scores = defaultdict[str, float](float)
        for position, share in zip(
            [*positions, *positions[of_pairs] + 1], [*shares, *shares[of_pairs]], strict=True
        ):
            scores[found.words[position]] += float(share)
        return scores


class Texts(FeatureKind[TextEncoding]):
    """An n-gram needs three rows, so that what only one or two rows say is not stored."""

    @classmethod
    def learn(cls, dataset: Dataset, options: FitOptions) -> Self:
        columns = dataset.sample.features.texts
        n_scores = count_scores(len(dataset.classes))
        most = min(MAX_NGRAMS, MAX_WEIGHTS_OF_TEXT // n_scores) // max(len(columns), 1)
        return cls([_encoding(column, most) for column in columns])

    @cached_property
    def terms(self) -> list[Term]:
        return [
            Term(own.name, ngram, "ngram", mean)
            for own in self
            for ngram, mean in zip(own.ngrams, own.means.tolist(), strict=True)
        ]

    @cached_property
    def columns(self) -> list[str]:
        return [own.name for own in self]

    def transform(self, rows: Coded) -> SparseMatrix:
        parts = [own.entries(texts) for own, texts in zip(self, rows.texts, strict=True)]
        parts = [
            own._replace(terms=own.terms + s) for own, s in zip(parts, self._starts, strict=False)
        ]
        owners, terms, values = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners, kind="stable") if parts[1:] else slice(None)
        row_starts = np.searchsorted(owners[order], np.arange(len(rows) + 1)).astype(np.int32)
        return SparseMatrix.of_entries(
            row_starts, terms[order].astype(np.int32), values[order], self._starts[-1]
        )

    def scorer(self, weights: Floats) -> Callable[[Coded], Floats]:
        return partial(self._text_scores, [own.T.copy() for own in self.split(weights)])

    def contributions(self, rows: Coded, weights: Floats, explained: Indices) -> Floats:
        parts = []
        for own, of_text, texts in zip(self, self.split(weights), rows.texts, strict=True):
            owners, terms, values = own.entries(texts)
            scores = np.bincount(owners, values * of_text[explained[owners], terms], len(rows))
            parts.append(scores - (of_text @ own.means)[explained])
        return np.column_stack(parts)

    def split(self, weights: Floats) -> list[Floats]:
        """Each column's own."""
        return np.hsplit(weights, self._starts[1:-1])

    def expressions(self, weights: Floats) -> Iterator[Expression]:
        cause = "A model that reads text can't be written in this format. Export it as JSON."
        raise LinserveError("cannot_export", cause)

    def rules(self, columns: list[str]) -> Iterator[Rule]:
        for own in self:
            yield (
                own.rarities.shape == own.means.shape == (len(own.ngrams),)
                and are_distinct(own.ngrams)
                and all(own.ngrams)
                and within(own.rarities, 1, 100)
                and are_shares(own.means),
                "a text needs distinct `ngrams`, each with a rarity and a mean",
            )

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(own.ngrams) for own in self), initial=0))

    def _text_scores(self, weights: list[Floats], rows: Coded) -> Floats:
        parts = zip(self, weights, rows.texts, strict=True)
        return np.sum([own.scores(of_text, texts) for own, of_text, texts in parts], axis=0)


def _encoding(column: Category, most: int) -> TextEncoding:
    """The commonest n-grams. Past a few megabytes, those of rows drawn at random."""
    texts = [column.levels[code] for code in column.codes.tolist()]
    if (share := _CHARACTERS_TO_LEARN_FROM / (sum(map(_length, texts)) + 1)) < 1:
        texts = [
            texts[row]
            for row in np.random.default_rng(0).permutation(len(texts))[: int(share * len(texts))]
        ]
    indices = defaultdict[str, int](count().__next__)
    rows, terms, counts = _counted(find_ngrams(texts, indices.__getitem__))
    n_rows, names = np.bincount(terms), list(indices)
    common = np.flatnonzero(n_rows >= _FEWEST_ROWS)
    kept = sorted(
        common[np.argsort(-n_rows[common], kind="stable")[:most]].tolist(), key=names.__getitem__
    )
    rarities = (1 + np.log((1 + len(texts)) / (1 + n_rows[kept]))).round(4)
    own = TextEncoding(
        name=column.name, ngrams=[names[i] for i in kept], rarities=rarities, means=rarities
    )
    renumbered = np.full(len(names), -1)
    renumbered[kept] = np.arange(len(kept))
    is_kept = renumbered[terms] >= 0
    _, terms, values = own.weighed(rows[is_kept], renumbered[terms[is_kept]], counts[is_kept])
    means = np.bincount(terms, values, len(kept)) / len(texts)
    return own.model_copy(update={"means": means.astype(np.float32).astype(np.float64)})


def _counted(found: Occurrences) -> tuple[Indices, Indices, Indices]:
    """Each text and n-gram that meet, in order, and how often."""
    keys, counts = np.unique(found.texts[found.positions] << 32 | found.ngrams, return_counts=True)
    return keys >> 32, keys & 0xFFFFFFFF, counts


def _runs(
    texts: Sequence[str], size: int = _CHARACTERS_AT_ONCE
) -> Iterator[tuple[int, Sequence[str]]]:
    """Runs of about so many characters, each with where it starts. There is at least one."""
    start = total = 0
    for end, text in enumerate(texts):
        if (total := total + _length(text)) > size and end > start:
            yield start, texts[start:end]
            start, total = end, _length(text)
    yield start, texts[start:]


def _length(text: str) -> int:
    return min(len(text), LONGEST_TEXT)
