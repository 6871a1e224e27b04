"""The command line knows a remedy's request by its text, and drops one that it doesn't know."""

import ast
from pathlib import Path

import linserve
from linserve.cli.remedies import _INSTEAD_OF_REQUEST

# The command line sends files, which hold their own labels.
WITHOUT_COMMAND = {"`labels` in JSON"}


def test_each_request_that_a_remedy_names_has_its_command():
    requests = {
        ast.literal_eval(keyword.value)
        for path in Path(linserve.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Remedy"
        for keyword in node.keywords
        if keyword.arg == "request"
    }
    assert requests - WITHOUT_COMMAND == _INSTEAD_OF_REQUEST.keys()
