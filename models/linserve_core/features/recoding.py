"""From one encoder's terms to those of another that has also learnt more rows."""

import numpy as np
from scipy import sparse

from linserve_core.features.encoder import Encoder


def term_map(old: Encoder, new: Encoder) -> sparse.csr_array:
    """T, such that a row which `old` was learnt from has the new terms T · its old terms.

    It is linear even for a blank, which takes a mean that has moved, since a blank has a flag.
    """
    entries = [(0, 0, 1.0)]
    for index, (was, now) in enumerate(zip(old.numbers, new.numbers, strict=True), 1):
        multiplier = new.multipliers[index - 1]
        entries.append((index, 0, (was.centre - now.centre) * multiplier))
        entries.append((index, index, was.scale * multiplier))
    new_flags = {flag: term for term, flag in enumerate(new.flags, 1 + len(new.numbers))}
    for term, flag in enumerate(old.flags, 1 + len(old.numbers)):
        entries.append((new_flags[flag], term, 1.0))
        # One flag stands for all of a vector's elements.
        for index in range(flag[0], old.number_spans[old.numbers[flag[0]].name].stop):
            moved = new.numbers[index].mean - old.numbers[index].mean
            entries.append((1 + index, term, moved * new.multipliers[index]))
    for index, (before, after) in enumerate(zip(old.categories, new.categories, strict=True)):
        old_start, new_start = (1 + e.dense_width + e.level_starts[index] for e in (old, new))
        other = len(after.levels)
        terms = [after.indices.get(level, other) for level in before.levels]
        for was_term, now_term in enumerate(terms + [other] * before.has_other):
            entries.append((new_start + now_term, old_start + was_term, 1.0))
    rows, columns, values = map(np.array, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), (1 + len(new.terms), 1 + len(old.terms)))
