"""Real databases: a PostgreSQL server of the tests' own, and storage of either kind."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from linserve.registry.database import Database
from linserve.settings import Settings
from tests.servers import free_port, running

PASSWORD = "pg-s3cret"


def find_programs():
    """Debian keeps them off the PATH."""
    found = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=""
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self._numbers = count()

    @classmethod
    @contextmanager
    def running(cls):
        with tempfile.TemporaryDirectory() as folder:
            server = cls(Path(folder))
            if os.geteuid() == 0:
                shutil.chown(folder, "nobody")
            server.run(
                "initdb", "--pgdata=data", "--username=linserve", "--no-sync", "-EUTF8", "-Atrust"
            )
            server.start()
            try:
                yield server
            finally:
                server.stop()

    def start(self):
        options = f"-p {self.port} -k {self.folder} -h 127.0.0.1 -c fsync=off"
        self.run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self):
        self.run("pg_ctl", "stop", "--pgdata=data", "--mode=fast")

    @property
    def pid(self):
        return int((self.folder / "data/postmaster.pid").read_text().split()[0])

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self.run("createdb", "--host=127.0.0.1", f"--port={self.port}", "--username=linserve", name)
        return f"postgresql://linserve:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        command = [find_programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=user, check=True, stdout=subprocess.DEVNULL)


@dataclass
class Storage:
    data_dir: Path
    url: str | None

    def serving(self, *arguments, **settings):
        return running(self.data_dir, *arguments, LINSERVE_DATABASE_URL=self.url or "", **settings)

    def database(self):
        return Database(Settings(data_dir=self.data_dir, database_url=self.url))

    def sql(self, statement, **values):
        with closing(self.database()) as database, database.engine.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None
