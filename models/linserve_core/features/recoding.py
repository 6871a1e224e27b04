"""From one encoder's terms to those of another that has also learnt more rows."""

import numpy as np
from scipy import sparse

from linserve_core.features.encoder import Encoder


def term_map(old: Encoder, new: Encoder) -> sparse.csr_array:
    """T, such that a row which `old` was learnt from has the new terms T · its old terms.

    It is linear even for a blank, which takes a mean that has moved, since a blank has a flag.
    """
    entries = [(0, 0, 1.0)]
    old_flags, new_flags = _flags(old), _flags(new)
    for place, (was, now) in enumerate(zip(old.numbers, new.numbers, strict=True), 1):
        multiplier = new.multipliers[place - 1]
        entries.append((place, 0, (was.centre - now.centre) * multiplier))
        entries.append((place, place, was.scale * multiplier))
        if was.name in old_flags:
            entries.append((place, old_flags[was.name], (now.mean - was.mean) * multiplier))
    entries += [(new_flags[name], place, 1.0) for name, place in old_flags.items()]
    for place, (before, after) in enumerate(zip(old.categories, new.categories, strict=True)):
        old_start, new_start = (1 + e.dense_width + e.level_starts[place] for e in (old, new))
        other = len(after.levels)
        terms = [after.places.get(level, other) for level in before.levels]
        for was_term, now_term in enumerate(terms + [other] * before.has_other):
            entries.append((new_start + now_term, old_start + was_term, 1.0))
    rows, columns, values = map(np.array, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), (1 + len(new.terms), 1 + len(old.terms)))


def _flags(encoder: Encoder) -> dict[str, int]:
    names = [number.name for number in encoder.numbers if number.has_blanks]
    return {name: place for place, name in enumerate(names, 1 + len(encoder.numbers))}
