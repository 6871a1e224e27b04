"""The `linserve` command."""

import sys

from linserve.cli.arguments import parse


def main() -> None:
    arguments = parse(sys.argv[1:])
    # A server loads no client, and a client no server.
    if arguments.command in ("serve", "key"):
        from linserve.cli.serving import run
    else:
        from linserve.cli.calling import run
    run(arguments)
