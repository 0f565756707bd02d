"""Text in the encodings that spreadsheets write, and names for the files that are no text."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from cautio.errors import UnreadableFileError
from cautio.tables.source import unreadable

CHUNK = 2**20
_ENCODINGS = ["utf-8", "windows-1252"]
# Only UTF-16 has bytes near 0 in text.
_BINARY = re.compile(rb"%PDF-|\{\\rtf|(?!\xff\xfe|\xfe\xff).*[\x00-\x08]", re.DOTALL)
_KINDS = {"image": "a picture", "audio": "a sound recording", "video": "a video", "font": "a font"}
_ARCHIVES = ("zip", "tar", "7z", "rar", "bz2", "xz", "zst", "lz4", "gz")
_FORMATS = "CSV, xlsx, Parquet, Arrow, JSON, npz, HDF5 or a MATLAB file"


def encoding_of(head: bytes) -> str | None:
    """By its byte order mark, or else the first that fits. Statistics misread short headers."""
    if head.isascii():
        # There is nothing to decode, and the import takes a tenth of a second.
        return "utf-8"
    from bs4.dammit import UnicodeDammit

    found = UnicodeDammit(head, user_encodings=_ENCODINGS).original_encoding
    return found if found in (*_ENCODINGS, "utf-16le", "utf-16be") else None


def as_utf8(file: BinaryIO, encoding: str) -> Iterator[bytes]:
    file.seek(0)
    for text in codecs.iterdecode(iter(lambda: file.read(CHUNK), b""), encoding):
        yield text.encode()


def require_text(head: bytes) -> None:
    if _BINARY.match(head[:256]):
        raise no_log(head)
    if re.match(rb"\W*<(!doctype|html|\?xml|svg)", head[:256], re.IGNORECASE):
        raise unreadable(f"The file is a web page or XML, not a log. Upload {_FORMATS}.")


def no_log(head: bytes) -> UnreadableFileError:
    import filetype

    if (kind := filetype.guess(head)) is None:
        return unreadable(
            "The file is neither in a known format nor text in UTF-8, UTF-16 or Windows-1252. "
            f"Upload {_FORMATS}."
        )
    name = kind.extension.upper()
    if kind.extension in _ARCHIVES:
        return unreadable(f"The file is a {name} archive. Upload the logs in it unpacked.")
    if kind.extension in ("xls", "ods"):
        return unreadable(f"The file is an {name} workbook. Save it as xlsx or CSV.")
    what = _KINDS.get(kind.mime.partition("/")[0])
    what = f"{what} ({name})" if what else f"in the {name} format"
    return unreadable(f"The file is {what}, not a log. Upload {_FORMATS}.")
