"""Wording the server's remedies with the command line's own flags and commands."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

import click

from linserve.client.responses import Label, Remedy

_INSTEAD_OF_REQUEST = {
    "GET /models": "run `linserve models`",
    "GET …/versions": "run `linserve models {name}`",
    "PUT …/live": "run `linserve promote {name} VERSION`",
    "GET …/export?format=json": "run `linserve export NAME`",
    'PUT …/log with {"days": 90}': "run `linserve start-log {name} --days 90`",
    "'Authorization: Bearer KEY'": "use --key, or set LINSERVE_KEY",
}


def worded(issue: Mapping[str, Any]) -> str:
    """An error's or a warning's cause, and then each remedy that the command line has."""
    cause = issue.get("cause") or issue.get("detail") or issue["message"]
    steps = [(own["goal"], _step(own, issue.get("column"))) for own in issue.get("remedies", ())]
    return " ".join([with_flags(cause), *(f"To {goal}, {step}." for goal, step in steps if step)])


def with_flags(sentence: str) -> str:
    """With each option that the running command takes spelt as its flag."""
    context = click.get_current_context()
    flags = {name for own in context.command.get_params(context) for name in own.opts}
    return re.sub(r"`(\w+)`", lambda m: flag(m[1]) if flag(m[1]) in flags else m[0], sentence)


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def as_text(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _step(remedy: Remedy, column: str | None) -> str:
    if "request" in remedy:
        name = click.get_current_context().params.get("name") or "NAME"
        return _INSTEAD_OF_REQUEST.get(remedy["request"], "").format(name=shlex.quote(name))
    value = column if remedy.get("lists_column") else remedy.get("value")
    words = [flag(remedy["option"])] + ([] if value is None else [as_text(value)])
    return f"use {shlex.join(words)}"
