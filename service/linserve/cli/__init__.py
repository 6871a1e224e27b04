"""The `linserve` command."""

import atexit
import gc
import sys

import click

# What the imports make is no garbage, and to keep searching it would add a tenth to the start.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder)
@click.version_option(package_name="linserve", message="%(version)s")
# Taken before the command too, where people also type them.
@click.option("--url", envvar="LINSERVE_URL", hidden=True)
@click.option("--key", envvar="LINSERVE_KEY", hidden=True)
def linserve(**_: str) -> None:
    """Train, store and serve linear classifiers over HTTP."""


@linserve.command(context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="Beyond loopback, calls need a key.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="The port to listen on.")
@click.option("--workers", type=click.IntRange(1), default=1, help="Processes that answer.")
def serve(host: str, port: int, workers: int) -> None:
    """Start the service."""
    from linserve.cli import server

    with server.configured() as settings:
        server.serve(settings, host, port, workers)


@linserve.command()
def key() -> None:
    """Print the admin key."""
    from linserve.cli import server
    from linserve.key_files import ADMIN_KEY, stored_key

    with server.configured() as settings:
        print(settings.admin_key or stored_key(settings.data_dir / ADMIN_KEY))


@linserve.command()
def site_key() -> None:
    """Print this server's public key for a federation.

    It is made if there is none.
    """
    from linserve.cli import server
    from linserve.federation import members, protocol

    with server.configured() as settings:
        print(protocol.public_key(members.identity(settings)))


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Nor need it be searched at the end.
    atexit.register(gc.freeze)
    # A server loads no client.
    if sys.argv[1:2] != ["serve"]:
        from linserve.cli.client_commands import commands

        linserve.epilog = commands.epilog
        linserve.commands.update(commands.commands)
    linserve(
        help_option_names=["-h", "--help"],
        max_content_width=100,
        # So that a flag may be spelt as the API's option is.
        token_normalize_func=lambda word: word.replace("_", "-"),
        windows_expand_args=False,
    )
