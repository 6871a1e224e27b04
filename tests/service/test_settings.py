from pathlib import Path

import pytest

from linserve.settings import Settings
from linserve_core.errors import LinserveError


@pytest.fixture
def read(monkeypatch):
    def read(**variables):
        for name, text in variables.items():
            monkeypatch.setenv(f"LINSERVE_{name}", text)
        return Settings.from_environment()

    return read


def test_a_blank_variable_is_unset_and_padding_is_no_part_of_a_value(read):
    settings = read(TRAINERS="", DATA_DIR=" ", PREDICT_KEY="\n", ADMIN_KEY=" s3cret\n", URL="x")
    assert (settings.trainers, settings.data_dir.name, settings.keys) == (2, "linserve", ["s3cret"])
    assert "s3cret" not in repr(settings)


def test_paths_are_made_absolute_and_urls_are_left(read):
    settings = read(DATA_DIR="~/models", SOURCE_ROOT="tables")
    assert settings.data_dir == Path.home() / "models"
    assert settings.source_root == str(Path.cwd() / "tables")
    assert read(SOURCE_ROOT="s3://bucket/tables").source_root == "s3://bucket/tables"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("QUEUE", "-1"),
        ("CACHE_MB", "inf"),
        ("ALLOWED_ORIGINS", "*"),
        ("ALLOWED_ORIGINS", "app.example"),
        ("ROOT_PATH", "http://x/ml"),
    ],
)
def test_a_bad_value_is_refused_by_its_variables_name(read, name, text):
    with pytest.raises(LinserveError, match=f"^LINSERVE_{name} should "):
        read(**{name: text})


def test_a_variable_in_another_case_undoes_no_key(read, monkeypatch):
    monkeypatch.setenv("LINSERVE_ADMIN_KEY", "s3cret")
    for name in ("linserve_admin_key", "LINSERVE_admin_key", "admin_key"):
        monkeypatch.setenv(name, "")
    assert read().admin_key == "s3cret"
    assert Settings(admin_key="given").admin_key == "given"


def test_origins_and_a_prefix_are_read_as_people_write_them(read):
    settings = read(ALLOWED_ORIGINS="https://App.example:443/, http://[::1]:3000,", ROOT_PATH="ml/")
    assert settings.allowed_origins == ("https://app.example", "http://[::1]:3000")
    assert settings.root_path == "/ml"
