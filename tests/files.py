"""Tables, and the files that people save them as."""

import csv
import datetime
import html
import io
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt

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


def as_xls(rows, merged=()):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet, dated = book.add_sheet("Data", cell_overwrite_ok=True), xlwt.easyxf("", "YYYY-MM-DD")
    for ends in merged:
        sheet.merge(*ends)
    for number, row in enumerate(rows):
        for index, cell in enumerate(row):
            sheet.write(number, index, cell, *[dated] * isinstance(cell, datetime.date))
    book.save(file)
    return file.getvalue()


def ods_cell(value, more=""):
    types = {bool: "boolean", int: "float", float: "float", datetime.date: "date"}
    if kind := types.get(type(value)):
        name = "value" if kind == "float" else f"{kind}-value"
        more += f' office:value-type="{kind}" office:{name}="{value}"'
    text = "" if value is None else f"<text:p>{html.escape(str(value))}</text:p>"
    return f"<table:table-cell {more}>{text}</table:table-cell>"


def as_ods(rows, more=""):
    """A row may be given as XML. `more` follows the rows."""
    cells = (row if isinstance(row, str) else "".join(map(ods_cell, row)) for row in rows)
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells) + more
    return zipped({"content.xml": f'<a><table:table table:name="Data">{table}</table:table></a>'})


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_parquet(rows):
    names, *data = rows
    columns = [pa.array(column) for column in zip(*data, strict=True)]
    pq.write_table(pa.Table.from_arrays(columns, names), file := io.BytesIO())
    return file.getvalue()
