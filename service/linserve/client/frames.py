"""Frames of pandas and polars, neither of which is imported."""

from typing import Any

from linserve.client.errors import Error
from linserve.client.files import as_parquet

_PER_ROW_OPTIONS = ("labels", "weights")


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "shape")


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
