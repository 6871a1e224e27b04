import pytest

from tests.calls import estimates, ok, problem, types

LABELS = [
    ("utf-8", ["Genève", "北京"]),
    ("utf-16", ["Genève", "北京"]),
    ("cp1252", ["résilié", "fidèle"]),
    ("cp1252", ["18 à 25", "Ø 12"]),
    ("cp1252", ["España", "Málaga"]),
    ("cp1250", ["odešel", "zůstal"]),
    ("cp1250", ["odszedł", "został"]),
    ("cp1251", ["отказ", "одобрено"]),
    ("gbk", ["北京", "男"]),
    ("big5", ["續約", "解約"]),
    ("shift_jis", ["解約", "継続"]),
    ("cp949", ["이탈", "유지"]),
]


def table(labels):
    return "x,y\n" + "".join(f"{n},{labels[n % 2]}\n" for n in (3, 8, 5, 2))


@pytest.mark.parametrize(("encoding", "labels"), LABELS)
def test_the_encoding_is_detected(model, encoding, labels):
    assert model.train(table(labels).encode(encoding), target="y")["classes"] == sorted(labels)


def test_the_first_accent_may_come_late(model):
    text = "city,y\n" + "Paris,a\n" * 150_000 + "Москва,a\nКазань,b\n" * 20
    assert "city=Казань" in estimates(model.train(text.encode("cp1251"), target="y", folds=0))


@pytest.mark.parametrize("length", [1_400, 100_001])
def test_a_long_cell_is_not_cut_inside_a_character(model, length):
    text = f"note,x,y\n{'汉' * length},1,是\n,2,否\n"
    assert model.train(text.encode(), target="y")["classes"] == ["否", "是"]


def test_a_currency_sign_is_no_letter_of_another_code_page(model):
    text = "price,y\n" + "".join(f"£{n * 7}.50,{n % 2}\n" for n in range(30))
    assert types(model.train(text.encode("cp1252"), target="y")) == {"price": "number"}


def test_a_lone_row_is_read_in_the_code_page_of_training(model):
    model.train("sex,y\nм,остался\nж,уволился\n".encode("cp1251"), target="y")
    scores = model.score("sex\nж\n".encode("cp1251"))
    assert (scores["predictions"], scores["warnings"]) == (["уволился"], [])
    assert model.score("sex\nж\n".encode())["predictions"] == ["уволился"]


@pytest.mark.parametrize("name", ["UTF-8", "koi8_r", "ISO-8859-5", "cp866", "utf-32", "utf_16_le"])
def test_any_encoding_can_be_named_by_the_option_or_the_charset(model, name):
    body, expected = table(["да", "нет"]).encode(name), ["да", "нет"]
    assert (
        model.train(body, "text/csv; charset=ascii", target="y", encoding=name)["classes"]
        == expected
    )
    version = model.train(body, f'text/csv; Charset="{name}"', target="y")
    assert (version["classes"], version["options"].get("encoding")) == (expected, None)
    files = {"file": ("rows.csv", body, f"text/csv; charset={name}")}
    assert ok(model.client.post("/preview", files=files))["columns"][1]["classes"] == expected


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "punycode", "undefined", "a\0"])
def test_what_is_no_text_encoding_is_refused(model, name):
    refused = model.post("train", table("ab"), target="y", encoding=name)
    assert "such as utf-8" in problem(refused, 422, "invalid_option")["detail"]
    if name.isprintable():
        refused = model.post("train", table("ab"), f"text/csv; charset={name}", target="y")
        problem(refused, 415, "unsupported_format")


def test_bytes_that_are_not_in_the_named_encoding_are_refused(model):
    refused = model.post(
        "train", table(["да", "нет"]).encode("cp1251"), target="y", encoding="utf-8"
    )
    assert "at byte 6" in problem(refused, 422, "unreadable_file")["detail"]


def test_a_byte_order_mark_outweighs_the_charset(model):
    body = table(["да", "нет"]).encode("utf-8-sig")
    assert model.train(body, "text/csv; charset=latin-1", target="y")["classes"] == ["да", "нет"]


def test_a_code_page_that_was_named_is_remembered(model):
    body = table(["ναι", "όχι"]).encode("cp1253")
    model.train(body, target="y", encoding="cp1253")
    assert ok(model.post("metrics", body))["n_rows"] == 4
