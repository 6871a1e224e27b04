"""Frames of pandas and polars, neither of which is imported."""

import math
import re
from itertools import chain
from typing import Any

from linserve.client.errors import Error
from linserve.client.files import as_parquet

_PER_ROW_OPTIONS = ("labels", "weights")
# Parquet takes as long over a column as JSON does over this many of its cells.
_MOST_ROWS_AS_JSON = 250
_JSON_TYPES = {str, int, float, bool, type(None)}
_NARROW_FLOAT = re.compile(r"float(16|32|\[)", re.IGNORECASE)


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "shape")


def is_series(rows: Any) -> bool:
    return hasattr(rows, "iloc") and not is_frame(rows)


def series_as_rows(series: Any) -> Any:
    """One row of a pandas frame, as `iloc[0]` gives it, or a series whose items are whole rows."""
    if len(series) and all(hasattr(own, "__len__") and not isinstance(own, str) for own in series):
        return series.tolist()
    if isinstance(series.name, str) and series.index.dtype.kind in "iu":
        raise Error(
            "This Series could be a column or a row. For a column, pass `series.to_frame()`, and "
            "for a row, `series.to_frame().T`."
        )
    is_narrow = _NARROW_FLOAT.search(str(series.dtype))
    cells = series.to_numpy("float32", na_value=math.nan) if is_narrow else series
    return dict(zip(map(str, series.index), cells, strict=True))


def as_records(frame: Any) -> list[dict[str, Any]] | None:
    """A few rows to score, which JSON carries many times sooner, if it would change no cell."""
    if not 0 < frame.shape[0] <= _MOST_ROWS_AS_JSON:
        return None
    is_pandas = hasattr(frame, "iloc")
    names = list(map(str, frame.columns.tolist() if is_pandas else frame.columns))
    # As a double, a float32 0.1 would be 0.10000000149.
    is_narrow = any(_NARROW_FLOAT.search(str(dtype)) for dtype in set(frame.dtypes))
    if is_narrow or len(set(names)) < len(names) or (is_pandas and any(frame.index.names)):
        return None
    rows = frame.to_numpy(object).tolist() if is_pandas else frame.rows()
    cells = list(chain.from_iterable(rows))
    if not _JSON_TYPES.issuperset(map(type, cells)) or {math.inf, -math.inf}.intersection(cells):
        return None
    return [dict(zip(names, row, strict=True)) for row in rows]


def frame_columns(frame: Any) -> tuple[list[str], list[Any]]:
    names = list(map(str, frame.columns))
    by_index = getattr(frame, "iloc", frame)
    columns = [by_index[:, index] for index in range(len(names))]
    for level in filter(None, getattr(getattr(frame, "index", None), "names", ())):
        if str(level) not in names:
            names.insert(0, str(level))
            columns.insert(0, frame.index.get_level_values(level).to_series())
    return names, columns


def from_frame(frame: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The rows and options to send for a frame.

    The rows are Parquet, which keeps every type and digit, or lists if a column's types are mixed.
    """
    import pyarrow as pa

    if "labels" in given and "target" in given:
        raise Error("Name a `target` or give `labels`, not both.")
    (names, columns), own = frame_columns(frame), dict(given)
    for option in _PER_ROW_OPTIONS:
        if (values := own.get(option)) is None or isinstance(values, str):
            continue
        if getattr(values, "shape", (len(values),)) != (len(frame),):
            raise Error(f"`{option}` must be flat, with one for each of the {len(frame):,} rows.")
        name = str(getattr(values, "name", None) or option)
        # If it is the frame's own column, that must not be learnt from as well.
        if name not in names or repr(list(values)) != repr(list(columns[names.index(name)])):
            while name in names:
                name += "_"
            names, columns = [*names, name], [*columns, values]
        del own[option]
        own["target" if option == "labels" else option] = name
    try:
        return as_parquet(pa.Table.from_arrays(list(map(_as_arrow, columns)), names)), own
    except (pa.ArrowException, OverflowError):
        return list(zip(*columns, strict=True)), own | {"columns": names}


def _as_arrow(column: Any) -> Any:
    import pyarrow as pa

    array = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
    type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    # As pandas's intervals and periods, which are known by their text.
    if isinstance(type, pa.ExtensionType):
        is_filled = array.is_valid().to_pylist()
        return pa.array(
            [str(v) if ok else None for v, ok in zip(column, is_filled, strict=True)], pa.string()
        )
    return array
