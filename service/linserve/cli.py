"""The `linserve` command."""

import argparse
import os
import sys
from importlib.metadata import version

import uvicorn

from linserve.admin_key import ensure_key, key_path, stored_key
from linserve.api.access import is_loopback
from linserve.registry.database import open_database
from linserve.settings import Settings
from linserve_core.errors import LinserveError


def main() -> None:
    arguments = _parser().parse_args()
    try:
        settings = Settings.from_environment()
        if arguments.command == "key":
            print(settings.admin_key or stored_key(settings.data_dir))
        else:
            _serve(settings, arguments.host, arguments.port, arguments.workers)
    except (LinserveError, OSError) as error:
        sys.exit(f"linserve: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="linserve", description="Train, store and serve linear classifiers over HTTP."
    )
    parser.add_argument("--version", action="version", version=version("linserve"))
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser(
        "serve", help="start the service", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    serve.add_argument("--host", default="127.0.0.1", help="beyond loopback, calls need a key")
    serve.add_argument("--port", type=_port, default=8000, help="the port to listen on")
    serve.add_argument("--workers", type=_count, default=1, help="processes that answer requests")
    commands.add_parser("key", help="print the admin key")
    return parser


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _serve(settings: Settings, host: str, port: int, workers: int) -> None:
    # Opened here first so that a bad data folder is one line, not a traceback from each worker.
    open_database(settings.data_dir).dispose()
    print(f"Models are stored in {settings.data_dir}")
    if settings.admin_key:
        print("Calls need the key in LINSERVE_ADMIN_KEY, as 'Authorization: Bearer KEY'.")
    elif is_loopback(host):
        print("No key is set, so only this machine is served.")
    else:
        os.environ["LINSERVE_ADMIN_KEY"] = ensure_key(settings.data_dir)
        print(
            f"Calls need a key, as 'Authorization: Bearer KEY'. One is kept in "
            f"{key_path(settings.data_dir)}.\nTo read it, run: linserve key\n"
            "With Compose: docker compose exec linserve linserve key"
        )
    address = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    print(f"Starting at http://{address}:{port}/docs", flush=True)
    # Keeps files in the working folder from shadowing modules in the training processes.
    os.environ["PYTHONSAFEPATH"] = "1"
    uvicorn.run(
        "linserve.app:app_from_environment", factory=True, host=host, port=port, workers=workers
    )
