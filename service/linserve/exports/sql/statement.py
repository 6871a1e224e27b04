"""A graph of values as one SELECT. What is needed twice is a column of an earlier step."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from linserve.exports.sql.dialects import Dialect, pieces
from linserve.exports.sql.values import Sql
from linserve_core.errors import LinserveError

# SQLite's parser has a stack of 100, and a level of nesting takes up to 6.
_DEEPEST = 11
# How many characters may be written again to save a column. More, only if a step is too wide.
_REPEATS = 50, 500, 5_000


@dataclass
class _Written:
    """A value's SQL, and the columns that it reads, each with the step that makes it."""

    text: str
    columns: dict[str, int] = field(default_factory=dict)
    depth: int = 0


def statement(
    dialect: Dialect, table: str, inputs: Mapping[str, Sql], outputs: Sequence[tuple[str, Sql]]
) -> str:
    """`inputs` has the value that stands for each of the table's columns."""
    dialect.check_apart(list(inputs), ignoring_case=dialect.ignores_case)
    dialect.check_apart([name for name, _ in outputs], ignoring_case=False)
    for repeats in _REPEATS:
        steps = _steps(dialect, inputs, outputs, repeats)
        if (width := max(map(len, steps))) <= dialect.most_columns:
            break
    # A step must not hide the table.
    prefix = "stage" if table.lower().startswith("step") else "step"
    source = ".".join(map(dialect.identifier, table.split("."))) + " AS t"
    earlier = []
    for number, step in enumerate(steps[:-1]):
        fence = dialect.fences[min(number, len(dialect.fences) - 1)]
        earlier.append(f"{prefix}{number} AS (\n{_select(step, source)} {fence})")
        source = f"{prefix}{number}"
    text = f"WITH {', '.join(earlier)}\n{_select(steps[-1], source)}\n"
    check_size(dialect, width, dialect.most_columns, "columns at once")
    check_size(dialect, len(text.encode()), dialect.most_bytes, "bytes")
    return text


def check_size(dialect: Dialect, count: int, limit: float, what: str) -> None:
    if count > limit:
        raise LinserveError(
            "cannot_export",
            f"This model's SQL needs {count:,} {what}, and the limit for {dialect.name} is "
            f"{limit:,}. Train it with fewer columns, levels or classes.",
        )


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


def _steps(
    dialect: Dialect, inputs: Mapping[str, Sql], outputs: Sequence[tuple[str, Sql]], repeats: int
) -> list[list[str]]:
    """Each one's select list. Only the first and the last hold the user's names."""
    made: list[tuple[str, int, _Written]] = []

    def as_column(own: _Written) -> _Written:
        name, step = f"c{len(made)}", max(own.columns.values(), default=-1) + 1
        made.append((name, step, own))
        return _Written(name, {name: step})

    # Without its table's name, SQLite would take a column that is missing for a string.
    written = {v: as_column(_Written(f"t.{dialect.identifier(n)}")) for n, v in inputs.items()}
    graph = dict(_graph(dialect, [value for _, value in outputs]))
    uses = Counter(operand for operands in graph.values() for operand in operands)
    for value in TopologicalSorter(graph).static_order():
        if value not in written:
            own = _write(dialect, value, written)
            is_costly = (uses[value] - 1) * len(own.text) > repeats or own.depth >= _DEEPEST
            written[value] = as_column(own) if is_costly or value.is_column else own

    last = max(step for _, step, _ in made) + 1
    final = [(dialect.identifier(name), last, written[value]) for name, value in outputs]
    needed_until: dict[str, int] = {}
    for _, step, own in sorted(made + final, key=lambda column: column[1]):
        needed_until |= dict.fromkeys(own.columns, step)
    steps: list[list[str]] = [[] for _ in range(last + 1)]
    for name, step, own in made + final:
        steps[step].append(f"{own.text} AS {name}")
        for later in steps[step + 1 : needed_until.get(name, 0)]:
            later.append(name)
    return steps


def _graph(dialect: Dialect, waiting: list[Sql]) -> Iterator[tuple[Sql, list[Sql]]]:
    """Each value that is needed, with its operands as often as they are written."""
    seen = set()
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            slots = pieces(dialect.name, value.template)[0][1::2]
            operands = [own for n in slots if isinstance(own := value.operands[int(n)], Sql)]
            waiting += operands
            yield value, operands


def _write(dialect: Dialect, value: Sql, written: Mapping[Sql, _Written]) -> _Written:
    parts, needs_brackets = pieces(dialect.name, value.template)
    texts, own = list(parts), _Written("")
    for place in range(1, len(parts), 2):
        if isinstance(operand := value.operands[int(parts[place])], Sql):
            texts[place] = written[operand].text
            own.columns |= written[operand].columns
            own.depth = max(own.depth, written[operand].depth + 1)
        else:
            texts[place] = dialect.constant(operand)
    own.text = f"({''.join(texts)})" if needs_brackets else "".join(texts)
    return own
