"""Memory and time to train from a 2 GB source on one machine, as Parquet and as CSV."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.environments import print_header, print_row
from benchmarks.memory import watch
from benchmarks.tables import make_table
from tests.calls import ModelCalls
from tests.servers import running

BYTES = 2 * 10**9
ROWS_AT_ONCE = 1_000_000
N_NUMBERS, N_CATEGORIES = 40, 5
WRITERS = {"parquet": pyarrow.parquet.ParquetWriter, "csv": pyarrow.csv.CSVWriter}


def write(path, writer_class):
    """One file, whose row groups are themselves over half the memory allowed."""
    n_rows, writer = 0, None
    while writer is None or path.stat().st_size < BYTES:
        frame = make_table(ROWS_AT_ONCE, N_NUMBERS, N_CATEGORIES, part=n_rows)
        table = pa.Table.from_pandas(frame)
        writer = writer or writer_class(path, table.schema)
        writer.write_table(table)
        n_rows += len(table)
    writer.close()
    return n_rows


def train(folder, name):
    with running(folder / "data", LINSERVE_SOURCE_ROOT=str(folder)) as server:
        server.client.timeout = None
        model = ModelCalls(server.client, "benchmark")
        return watch(server.process.pid, lambda: model.train({"source": name, "target": "y"}))


def main():
    print_header("Source", "Rows", "Seconds", "Peak MB", "Of its size")
    for format, writer_class in WRITERS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"table.{format}"
            n_rows = write(path, writer_class)
            version, seconds, peak = train(path.parent, path.name)
            assert (version["n_rows"], version["fit"]["converged"]) == (n_rows, True)
            size = path.stat().st_size
            cells = f"{seconds:.0f}", f"{peak:.0f}", f"{peak * 1e6 / size:.0%}"
            print_row(f"{format}, {size / 1e9:.2f} GB", f"{n_rows:,}", *cells)


if __name__ == "__main__":
    main()
