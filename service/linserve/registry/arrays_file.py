"""Named arrays as they are stored: numpy's .npz, without pickles."""

import io
from collections.abc import Mapping
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray


def dump_arrays(arrays: Mapping[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def load_arrays(dump: bytes) -> dict[str, NDArray[Any]]:
    """Raises ValueError if it is damaged, which the archive's checksums show."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(dump)) as file:
            return dict(file)
    except (BadZipFile, LookupError, OSError, EOFError, RuntimeError) as error:
        raise ValueError("the arrays are damaged") from error
