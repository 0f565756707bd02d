"""Read a model in any format. The format is told by content, not by name."""

import io
import re
from unicodedata import normalize

from cautio.pomdp.model import Model
from cautio.pomdp.reading.draft import ModelLimits, fault
from cautio.pomdp.reading.json_model import read_json
from cautio.pomdp.reading.text import read_text


def read_model(content: bytes, limits: ModelLimits) -> Model:
    if content.startswith(b"\x1f\x8b"):
        raise fault("The file is compressed with gzip. Upload it unpacked.")
    is_json = re.match(rb"(\xef\xbb\xbf)?\s*\{", content)
    # Comments go first, so that their encoding does not matter.
    kept = content if is_json else re.sub(rb"#[^\r\n]*", b" ", content)
    try:
        text = io.TextIOWrapper(io.BytesIO(kept), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise fault("The file's text is not UTF-8. Save it as UTF-8.") from None
    if not text.strip():
        raise fault("The file is empty.")
    return read_json(text, limits) if is_json else read_text(normalize("NFC", text), limits)
