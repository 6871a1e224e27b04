"""What differs between databases, and the writing of SQL for one of them by sqlglot."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sqlglot
from sqlglot import exp

from linserve_core.errors import LinserveError, quote

_NUMBER = (
    "^[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]{1,3})?"
    "|[1-9][0-9]{0,2}(,[0-9]{3})+([.][0-9]*)?)$"
)
_SPACES = r"[\\s\\x1c-\\x1f\\u200b\\ufeff]+"
# In DuckDB's dialect, as every template is that a dialect doesn't replace.
_TEMPLATES = {
    "constant": "_0",
    # Any cell, as text that is compared letter for letter.
    "text": "CAST(_0 AS TEXT)",
    "is_text": "REGEXP_MATCHES(TYPEOF(_0), '^(VARCHAR|ENUM)')",
    "unpadded": "TRIM(_0, _1)",
    "trim_start": "LTRIM(_0, _1)",
    "is_number": f"REGEXP_MATCHES(_0, '{_NUMBER}')",
    "number_if": "CASE WHEN _0 THEN CAST(REPLACE(_1, ',', '') AS DOUBLE) END",
    # Of a text, a regular expression, and the same for GLOB.
    "matches": "REGEXP_MATCHES(_0, _1)",
    # As 0 if its size is below the second operand, where an underflow would be an error.
    "flushed": "_0",
}


@dataclass(frozen=True)
class Dialect:
    name: str
    templates: dict[str, str]
    """Those that it needs in place of the usual ones, in its own words."""
    fences: Sequence[str] = ("",)
    """What ends each step, the last serving for the rest. Without it the optimiser would merge a
    step into the next, and so repeat the work."""
    most_columns: float = math.inf
    most_bytes: float = math.inf
    name_bytes: int | None = None
    """The length to which it cuts a name."""
    ignores_case: bool = True
    """In quoted names."""

    def constant(self, value: Any) -> str:
        if isinstance(value, float):
            # Without an exponent it would be a decimal to some engines.
            text = repr(value) if "e" in repr(value) else f"{value!r}e0"
            return text.join(pieces(self.name, "constant")[0][::2])
        return str(value) if type(value) is int else exp.convert(value).sql(self.name)

    def identifier(self, name: str) -> str:
        if not name or "\0" in name:
            cause = f"SQL can't have the name {quote(name)}, which is empty or holds a NUL."
            raise LinserveError("cannot_export", cause)
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def check_apart(self, names: Sequence[str], *, ignoring_case: bool) -> None:
        """Refuses two names that the database would take for one."""
        seen: dict[bytes, str] = {}
        for name in names:
            key = name.encode()[: self.name_bytes].decode(errors="ignore").encode()
            if (other := seen.setdefault(key.lower() if ignoring_case else key, name)) != name:
                raise LinserveError(
                    "cannot_export",
                    f"To {self.name}, {quote(other)} and {quote(name)} are the same name. "
                    "Rename one, and train again.",
                )


_ALL = [
    Dialect(
        "postgres",
        {
            "constant": "CAST(_0 AS DOUBLE PRECISION)",
            "text": 'CAST(_0 AS TEXT) COLLATE "C"',
            "is_text": "JSON_TYPEOF(TO_JSON(_0)) = 'string'",
            "flushed": "CASE WHEN ABS(_0) < _1 THEN 0 ELSE _0 END",
        },
        # It guesses that such a limit leaves a tenth of the rows. That keeps its JIT compiler,
        # which takes most of a minute over a large model, for tables that are worth it.
        fences=["LIMIT (SELECT CAST(NULL AS INT))"] * 2 + ["OFFSET 0"],
        most_columns=1_664,
        name_bytes=63,
        ignores_case=False,
    ),
    Dialect(
        "sqlite",
        {
            # A cast would keep only 15 digits.
            "text": "CASE TYPEOF(_0) WHEN 'real' THEN QUOTE(_0) ELSE CAST(_0 AS TEXT) END",
            "is_text": "TYPEOF(_0) = 'text'",
            # Text equals a number only if all of it is one. PRINTF puts commas where they belong.
            "is_number": (
                "CAST(_0 AS REAL) = _0 OR CAST(_0 AS INTEGER) = _0 OR NOT _0 GLOB '*.*[^0-9]*'"
                " AND _0 || '.' GLOB PRINTF('%,d.*', REPLACE(_0, ',', ''))"
            ),
            "LEAST": "MIN",
            "GREATEST": "MAX",
            "matches": "_0 GLOB _2",
        },
        fences=["LIMIT -1 OFFSET 0"],
        most_columns=2_000,
    ),
    Dialect("duckdb", {"text": 'CAST(_0 AS TEXT) COLLATE "C"'}),
    Dialect(
        "mysql",
        {
            "text": "CONVERT(_0 USING utf8mb4) COLLATE utf8mb4_0900_bin",
            "is_text": "CHARSET(_0) <> 'binary'",
            # Its TRIM takes a word, and not a set of characters.
            "unpadded": f"REGEXP_REPLACE(_0, '^{_SPACES}|{_SPACES}$', '')",
            "trim_start": "REGEXP_REPLACE(_0, CONCAT('^[', _1, ']+'), '')",
        },
        fences=["LIMIT 18446744073709551615"],
        most_columns=1_017,
    ),
    Dialect(
        "bigquery",
        {"text": "COLLATE(CAST(_0 AS STRING), '')", "is_text": "TYPEOF(_0) = 'STRING'"},
        most_columns=10_000,
        most_bytes=1_024_000,
    ),
    Dialect(
        "snowflake",
        {
            "constant": "CAST(_0 AS DOUBLE)",
            "text": "COLLATE(CAST(_0 AS VARCHAR), '')",
            "number_if": "CASE WHEN _0 THEN TRY_TO_DOUBLE(REPLACE(_1, ',', '')) END",
            "is_text": "IS_VARCHAR(TO_VARIANT(_0))",
        },
        ignores_case=False,
    ),
]
DIALECTS = {dialect.name: dialect for dialect in _ALL}


@lru_cache(maxsize=1_000)
def pieces(dialect: str, template: str) -> tuple[list[str], bool]:
    """A template's SQL, with its operands' numbers at the odd places, and if it needs brackets.

    Each is translated once, since a statement may use it thousands of times.
    """
    own = DIALECTS[dialect].templates
    source = dialect if template in own else "duckdb"
    tree = sqlglot.parse_one((_TEMPLATES | own).get(template, template), source)
    if isinstance(tree, exp.Least | exp.Greatest):
        # How they treat a NULL never matters here, and to mend it sqlglot repeats their operands.
        name = tree.sql_name()
        tree = exp.Anonymous(this=own.get(name, name), expressions=[tree.this, *tree.expressions])
    text = tree.sql(dialect, unsupported_level=sqlglot.ErrorLevel.RAISE)
    return re.split(r"\b_(\d+)\b", text), isinstance(tree, exp.Binary | exp.Unary | exp.Predicate)
