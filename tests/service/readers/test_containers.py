"""Compressed bodies, the older and open workbooks, and files that hold no table."""

import bz2
import gzip
import io
import json
import pickle
import zlib

import httpx
import numpy as np
import pandas as pd
import pytest

from tests.calls import ok, problem
from tests.files import NAMES, as_csv, as_ods, as_xls, customers, ods_cell, zipped

CSV = as_csv([NAMES, *customers()])


def written(method, **options):
    getattr(pd.DataFrame(customers(), columns=NAMES), method)(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_any_route_takes_a_content_encoding(model, coding, pack):
    def send(method, path, **body):
        plain = httpx.Request(method, "/", **body)
        headers = {"content-type": plain.headers["content-type"], "content-encoding": coding}
        path = f"/models/{model.name}/{path}"
        return ok(model.client.request(method, path, content=pack(plain.read()), headers=headers))

    version = send("POST", "train", files={"file": ("rows.csv", CSV)}, data={"target": "left"})
    assert version["coefficients"] == model.train(CSV, target="left")["coefficients"]
    send("PUT", "live", json={"version": 1})
    rows = {"rows": [[30, 50, "pro"]]}
    assert send("POST", "predict_proba", json=rows) == model.score(rows)
    assert model.score(rows)["version"] == 1


def test_a_content_encoding_that_is_not_read_is_named(server):
    def preview(coding):
        return server.client.post("/preview", content=CSV, headers={"content-encoding": coding})

    assert "br can't be read" in problem(preview("br"), 415, "unsupported_format")["detail"]
    problem(preview("gzip"), 400, "malformed_body")
    assert ok(preview("UTF-8"))["n_rows"] == 60


def test_gzip_files_that_were_joined_are_read_whole(model):
    body = gzip.compress(CSV[:100]) + gzip.compress(CSV[100:])
    assert model.train(body, target="left")["n_rows"] == 60


def test_a_packed_file_is_known_by_its_own_name(model):
    lines = "\n".join(json.dumps(dict(zip(NAMES, row, strict=True))) for row in customers())
    version = model.train(zipped({"rows.jsonl": lines}), "application/zip", target="left")
    assert version["input"]["format"] == "jsonl"


def test_nothing_unpacks_past_the_limit_on_a_body(server):
    bomb = gzip.compress(bytes(2**20)) * 257
    lying = zipped({"a.csv": "x"})
    size_field = lying.rindex(b"PK\1\2") + 24
    lying = lying[:size_field] + (2**29).to_bytes(4, "little") + lying[size_field + 4 :]
    for body, headers in [(bomb, {}), (bomb, {"content-encoding": "gzip"}), (lying, {})]:
        refused = server.client.post("/preview", content=body, headers=headers)
        assert "unpacks" in problem(refused, 413, "body_too_large")["detail"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"% About\n\n@RELATION r\n@attribute a numeric\n@data\n1\n", "ARFF"),
        (written("to_stata"), "Stata"),
        (written("to_stata", version=118), "Stata"),
        (written("to_feather"), "Feather"),
        (b"\x89PNG\r\n\x1a\n" + bytes(20), "an image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "an image"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"<!DOCTYPE html><title>Sign in</title>", "HTML"),
        (pickle.dumps([1]), "pickle"),
        (bz2.compress(CSV), "bzip2"),
        (gzip.compress(b"X\n\0\0\0\3"), "an R data file"),
        (np.random.default_rng(0).bytes(3000), "binary"),
        (zipped({"word/document.xml": ""}), "Word"),
        (zipped({"train.csv": CSV, "test.csv": CSV}), "'train.csv', 'test.csv'"),
        (zipped({"inner.zip": zipped({"a.csv": CSV})}), "compressed"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_another_kind_of_file_is_told_what_it_seems_to_be(model, body, words):
    refused = model.post("train", body, "text/csv", target="y")
    assert words in problem(refused, 415, "unsupported_format")["detail"]


def test_merged_cells_are_filled_in_xls_and_ods(model):
    rows = [["plan", "y"], ["pro", "a"], [None, "a"], [None, "b"], ["basic", "b"]]
    expected = model.train("plan,y\npro,a\npro,a\npro,b\nbasic,b", target="y")["coefficients"]
    comment = "<office:annotation><text:p>Really?</text:p></office:annotation>"
    merged = ods_cell("pro", 'table:number-rows-spanned="3"').replace("<text", comment + "<text")
    for body in as_xls(rows, [(1, 3, 0, 0)]), as_ods([rows[0], merged + ods_cell("a"), *rows[2:]]):
        assert model.train(body, target="y")["coefficients"] == expected


def test_repeats_in_ods_count_only_where_they_are_filled(model):
    def repeated(value, down, across):
        cell = ods_cell(value, f'table:number-columns-repeated="{across}"')
        return f'<table:table-row table:number-rows-repeated="{down}">{cell}</table:table-row>'

    rows = [["x", "y"], [0, 0]]
    body = as_ods(rows, repeated(1, 3, 2) + repeated(None, 2**20, 16_384))
    assert model.train(body, target="y")["n_rows"] == 4
    problem(model.post("train", as_ods(rows, repeated(1, 2**20, 999))), 422, "limit_exceeded")
