"""Sources for the tests of one machine and of a cluster."""

import pandas as pd

from tests.datasets import mixed_rows


def uneven_folder(folder, n_rows=1500, classes=("a", "b", "c")):
    """Files that are empty, or lack a class or a level. Gives the same rows as records."""
    rows = mixed_rows(0, n_rows, classes)
    frame = pd.DataFrame(rows)
    folder.mkdir()
    lacks_class, lacks_level = frame.y == classes[0], frame.plan.isin(["gold", "Trial"])
    frame[:0].to_parquet(folder / "0.parquet")
    frame[lacks_class & ~lacks_level].to_parquet(
        folder / "1.parquet", row_group_size=50, index=False
    )
    frame[:0].to_csv(folder / "2.csv", index=False)
    frame[lacks_class & lacks_level].iloc[:, ::-1].to_csv(
        folder / "3.csv", index=False, sep=";", decimal=","
    )
    (folder / "4.csv").touch()
    (folder / "deeper").mkdir()
    rest = frame[~lacks_class]
    rest[1:].to_parquet(folder / "deeper/5.parquet", index=False)
    rest[:1].assign(y=rest.y[:1].str.upper()).to_csv(folder / "deeper/6.csv", index=False)
    (folder / "_SUCCESS").write_text("not data")
    return rows
