"""The `linserve` command."""

import gc
import sys

from linserve.cli.arguments import parse

# What the imports make is no garbage, and to keep searching it would add a tenth to the start.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def main() -> None:
    arguments = parse(sys.argv[1:])
    # A server loads no client, and a client no server.
    if arguments.command in ("serve", "key"):
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        from linserve.cli.serving import run
    else:
        from linserve.cli.calling import run
    run(arguments)
