"""What a site keeps of a job between its rounds. It is on disk, so that any worker can answer."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MOST_CLOCK_ERROR, LONGEST_TIMEOUT = 300, 600
# Long enough that a job which is sent again after this is too old to be taken.
_SECONDS_KEPT = max(2 * MOST_CLOCK_ERROR, LONGEST_TIMEOUT) + 60


@dataclass(frozen=True)
class JobFolder:
    data_dir: Path
    job: str

    @property
    def private(self) -> Path:
        """For the job, its rows and its key, until it ends."""
        return self._path / "private"

    def claim(self, step: str) -> bool:
        """Whether this is the first time, in any process, that the step is taken."""
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._path.mkdir(exist_ok=True)
        try:
            (self._path / step).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    @property
    def has_ended(self) -> bool:
        return (self._path / "ended").exists()

    def end(self) -> None:
        self.claim("ended")
        shutil.rmtree(self.private, ignore_errors=True)

    @property
    def _path(self) -> Path:
        return self.data_dir / "federation" / self.job


def sweep(data_dir: Path) -> None:
    """Deletes the jobs that have been idle for long, as one is whose coordinator was killed."""
    for folder in data_dir.glob("federation/*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _SECONDS_KEPT:
                shutil.rmtree(folder)
