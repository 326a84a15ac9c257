"""From bytes to text."""

import codecs
import io
import re
from contextlib import suppress
from itertools import islice

from ktdfin.errors import DataError
from ktdfin.wording import Text, say

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# The candidates that chardet chooses among, each with the codec that Windows writes it in.
_REGIONAL = {"gb18030": "gb18030", "big5hkscs": "cp950", "cp1252": "cp1252"}
_UTF16 = ("utf-16-le", "utf-16-be")
_HEAD = 4096  # bytes or characters that tell text from binary data
_SAMPLE_LINES = 500
_CHINESE_WORD = re.compile(r"(?<![^\x00-\x7f])[\u4e00-\u9fff]{2}")  # Bytes of other encodings hardly ever spell one.
# Fixed-width exports pad a cell with a few NULs. Longer runs are what a crash leaves in place of data.
_PADDING = re.compile(r'(?<!\x00)\x00{1,64}(?=[ ,;|\t"\r\n])')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c\x1d\x1f]")


def decode(name: str, data: bytes, given: str | None) -> tuple[str, list[Text]]:
    """Return the file's text with "\\n" line ends, and a note if the encoding was a guess."""
    marked = next((encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    encoding = marked or given or _detect(data)
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        _refuse_binary(name, data[: 16 * _HEAD].decode(marked or "latin-1", "replace"))
        start = getattr(error, "start", 0)
        line = data.count(b"\n", 0, start) + 1
        cause = "was cut short" if start >= len(data) - 3 else "mixes encodings"
        raise DataError(
            f"{name} line {line} is not {encoding.removesuffix('-sig')} text: the file {cause} or has another "
            f"encoding. Save it again as UTF-8, or name its encoding with `--encoding`."
        ) from None
    text = text.rstrip("\x1a").lstrip("\ufeff")
    if "\x00" in text and text.count("\x00") * 3 < len(text):
        text = _PADDING.sub("", text)
    _refuse_binary(name, text)
    if "\r" in text:
        # "\r\r\n" is what Python's csv module writes on Windows when newline="" is forgotten.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if given or encoding not in _REGIONAL.values():
        return text, []
    return text, [say("{file} is read as {encoding} text; --encoding overrides that.", file=name, encoding=encoding)]


def _detect(data: bytes) -> str:
    """Name the encoding of a file that has no byte-order mark."""
    head = data[:_HEAD]
    if b"\x00" in head and b"\x00" * 3 not in head:  # Longer runs are padding.
        wide = _likeliest(head, [*_UTF16, "utf-8", *_REGIONAL])
        if wide in _UTF16:
            return wide
    with suppress(UnicodeError):
        data.decode("utf-8")
        return "utf-8"
    lines = list(islice((line for line in io.BytesIO(data) if not line.isascii()), _SAMPLE_LINES))
    if _is_damaged_utf8(lines):
        return "utf-8"
    # A table is mostly digits, which would drown its few words, so only the cells beyond ASCII are shown.
    cells = dict.fromkeys(re.split(rb"[,;\t\r\n\x00]", b"".join(lines)))
    sample = b" ".join(cell for cell in cells if not cell.isascii())
    return _REGIONAL.get(_likeliest(sample, list(_REGIONAL)), "utf-8")


def _is_damaged_utf8(lines: list[bytes]) -> bool:
    """Such a file must be refused. chardet would name a regional encoding, under which every name in it changes."""
    texts = [line.decode("utf-8", "replace") for line in lines]
    bad = sum(text.count("\ufffd") for text in texts)
    good = sum(len(text) - len(text.encode("ascii", "ignore")) for text in texts) - bad
    return ("\ufffd" not in texts[0] and good > 2 * bad) or any(map(_CHINESE_WORD.search, texts))


def _likeliest(sample: bytes, candidates: list[str]) -> str:
    # Not charset-normalizer, which takes one in five Chinese company names in GBK for Big5 or cp1252.
    import chardet

    return chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"] or ""


def _refuse_binary(name: str, text: str) -> None:
    head = text[:_HEAD]
    if "\x00" in text or len(_CONTROL.findall(head)) > max(1, len(head) // 50):
        raise DataError(
            f"{name} holds binary data, not a table. Save it as CSV, xlsx or parquet; if it is text, give `--encoding`."
        )
