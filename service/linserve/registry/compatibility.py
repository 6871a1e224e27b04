"""What a version's callers would notice if another took its place."""

from linserve.readers.numerals import Form, read_numeral
from linserve.readers.spelling import header_key
from linserve.registry.artifact import Artifact
from linserve.schema.layout import Layout
from linserve_core.errors import Notice, Remedy, notices_for, quote, quote_some

_CODE = "breaks_callers"


def has_other_target(old: Layout, new: Layout) -> bool:
    """Whether both name the column that they predict, and the names differ."""
    was, now = old.target, new.target
    return bool(was and now and header_key(was) != header_key(now))


def has_other_classes(old: Artifact, new: Artifact) -> bool:
    """Whether the two answer with different labels."""
    # As text, since True is 1 to Python.
    return repr(old.model.classes) != repr(new.model.classes)


def added_columns(old: Artifact, new: Artifact) -> list[str]:
    """The feature columns that only the new version needs."""
    known = set(map(header_key, old.layout.features))
    return [column for column in new.layout.features if header_key(column) not in known]


def breaking_changes(old: Artifact, number: int, new: Artifact) -> list[Notice]:
    """A warning for each way in which `new` would fail the callers of `old`, version `number`."""
    replaced, messages = f"version {number}, which it replaced,", []
    if has_other_target(old.layout, new.layout):
        messages.append(
            f"This version predicts {quote(new.layout.target)}, but {replaced} predicted "
            f"{quote(old.layout.target)}."
        )
    if has_other_classes(old, new):
        messages.append(
            f"This version answers {quote_some(new.model.classes)}, but {replaced} answered "
            f"{quote_some(old.model.classes)}."
        )
    return [
        *(Notice(code=_CODE, message=f"{own} If that is a slip, roll back.") for own in messages),
        *notices_for(
            _CODE,
            added_columns(old, new),
            lambda name: (
                f"This version needs {quote(name)}, and {replaced} did not. Callers without it "
                "are refused. If that is a slip, roll back."
            ),
            Remedy(goal="train with an earlier version's columns", option="like"),
        ),
        *notices_for(
            _CODE,
            _retyped_columns(old, new),
            lambda name: f"This version refuses cells of {quote(name)} that {replaced} took.",
        ),
    ]


def _retyped_columns(old: Artifact, new: Artifact) -> list[str]:
    """A category takes any single value, and a number only numbers in its own unit."""
    before, after = _shapes(old), _shapes(new)
    units = {header_key(column.name): column.unit for column in old.layout.columns}
    return [
        column.name
        for column in new.layout.columns
        if column.unit and units.get(header_key(column.name)) not in (None, column.unit)
    ] + [
        name
        for name in new.layout.features
        if (was := before.get(header_key(name))) is not None
        and was != (now := after[header_key(name)])
        and (
            isinstance(was, int)
            or isinstance(now, int)
            or now == "date"
            or (now == "number" and was != "digits")
        )
    ]


def _shapes(artifact: Artifact) -> dict[str, str | int]:
    """For each feature column, what it is sent: a vector's size, or the kind of its cells."""
    encoder = artifact.model.encoder
    shapes: dict[str, str | int] = dict.fromkeys(encoder.numbers.spans, "number")
    shapes |= {n.name: "date" for n in encoder.numbers if n.is_date}
    shapes |= dict.fromkeys(encoder.texts.columns, "words")
    for category in encoder.categories:
        has_words = any(read_numeral(level).form == Form.WORD for level in category.levels)
        shapes[category.name] = "words" if has_words else "digits"
    return {header_key(name): shape for name, shape in (shapes | encoder.vector_sizes).items()}
