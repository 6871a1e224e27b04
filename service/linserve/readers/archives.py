"""Compressed files."""

import zipfile
import zlib

# What zipfile raises for a damaged, encrypted or oddly compressed archive.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
