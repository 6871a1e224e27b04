"""Each peer runs in a virtual environment of its own, made when it is first needed."""

import os
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).with_name("peers")

_HOME = Path(os.environ.get("BENCH_ENVIRONMENTS", ".bench")).absolute()
_PACKAGES = {
    "fitting": ["scikit-learn", "glum", "pandas"],
    "accuracy": ["interpret-core", "lightgbm", "scikit-learn", "pandas", "pyarrow"],
    "fastapi": ["fastapi", "uvicorn[standard]", "scikit-learn", "pandas"],
    "mlserver": ["mlserver", "mlserver-sklearn"],
    "bentoml": ["bentoml", "scikit-learn"],
    "mlflow": ["mlflow"],
    "dask": ["dask-ml", "distributed", "pyarrow"],
}


def programs_of(name):
    folder = _HOME / name
    if not (folder / "installed").exists():
        print(f"Installing {name} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *_PACKAGES[name]], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
