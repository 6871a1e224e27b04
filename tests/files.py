"""Tables, and the files that people save them as."""

import csv
import io

import numpy as np
import openpyxl

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
NAMES = ["age", "spend", "plan", "left"]


def customers(n_rows=60, seed=0):
    """Rows under `NAMES`."""
    rng = np.random.default_rng(seed)
    ages, spends = (
        rng.integers(18, 80, n_rows).tolist(),
        rng.normal(50, 9, n_rows).round(2).tolist(),
    )
    plans = rng.choice(["basic", "plus", "pro"], n_rows).tolist()
    labels = np.where(rng.normal(ages, 20) > 50, "yes", "no").tolist()
    return list(map(list, zip(ages, spends, plans, labels, strict=True)))


def as_csv(rows, delimiter=",", *, padded=False):
    """`padded` makes every line as long as the longest, as Excel does."""
    file, width = io.StringIO(), max(map(len, rows)) * padded
    csv.writer(file, delimiter=delimiter).writerows([*r, *[""] * (width - len(r))] for r in rows)
    return file.getvalue().encode()


def sheets(merged=(), **rows_by_name):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in rows_by_name.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(file)
    return file.getvalue()
