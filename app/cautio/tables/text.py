"""Text in the encodings that spreadsheets write, and names for the files that are no text."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO

from cautio.errors import UnreadableFileError
from cautio.tables.source import unreadable

CHUNK = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BINARY = re.compile(rb"\A(%PDF-|\{\\rtf)|[\x00-\x08]")
_KINDS = {"image": "a picture", "audio": "a sound recording", "video": "a video", "font": "a font"}
_ARCHIVES = ("zip", "tar", "7z", "rar", "bz2", "xz", "zst", "lz4", "gz")
_FORMATS = "CSV, xlsx, Parquet, Arrow, JSON, npz, HDF5 or a MATLAB file"


def encoding_of(head: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # A table is no prose, so none is too "chaotic" to be text.
    found = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    return best.encoding if (best := found.best()) else None


def as_utf8(file: BinaryIO, encoding: str) -> Iterator[bytes]:
    file.seek(0)
    for text in codecs.iterdecode(iter(lambda: file.read(CHUNK), b""), encoding):
        yield text.encode()


def require_text(head: bytes) -> None:
    """`head` is in UTF-8 if it is text at all."""
    if _BINARY.search(head[:256]):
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
