"""Dates and times of day, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cautio.numerics.arrays import Floats
from cautio.tables.cells import is_text
from cautio.tables.source import Cells

DAY = 86_400.0

_PARTS = (
    r"^(?P<date>.*?)[ T_,]*"
    r"(?:(?P<hours>\d{1,3}):(?P<minutes>\d\d(?:\.\d+)?)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[AaPp])\.?[Mm]\.?)?"
    r"\s*(?:[A-Z]{1,4})?(?:(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
_OTHER_FORMS = {
    r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? ": "",
    r"^(\w{3} +\d+) ([\d:]+) (\d{4})$": r"\1 \3 \2",  # C's ctime
    r"^(\d{4})(\d\d)(\d\d)[-_ T](\d\d)(\d\d)(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d+/\w{3}/\d{4}):(.*) ": r"\1 \2",  # web servers' logs
}
_TIME_LIKE = r"\d:\d\d|^\d{4}[-/]\d\d$|^[\d.]+ ?(m?s|sec|min|h)$"
# Separators are made spaces first.
_DATE_FORMATS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %b %Y",
    "%b %d %Y",
    "%Y %b %d",
)


def seconds_of(cells: Cells) -> Floats | None:
    """None unless every cell is a date, a time of day, both, or blank. A blank is NaN."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]
        return _floats(cells.cast(pa.int64())) / per_second
    if pa.types.is_temporal(cells.type):
        cells = cells.cast(pa.string()).fill_null("")
    if not is_text(cells):
        return None
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            return seconds_of(cells.cast(kind))
        except pa.ArrowInvalid:
            continue
    return _written(cells)


def looks_like_times(cells: Cells) -> bool:
    return is_text(cells) and pc.mean(pc.match_substring_regex(cells, _TIME_LIKE)).as_py() > 0.9


def _written(cells: Cells) -> Floats | None:
    for form, usual in _OTHER_FORMS.items():
        if pc.match_substring_regex(cells[:1], form)[0].as_py():
            cells = pc.replace_substring_regex(cells, form, usual)
    parts = pc.extract_regex(cells, _PARTS)
    if parts.null_count:
        return None

    def number(name: str) -> Floats:
        text = pc.replace_substring(pc.utf8_ltrim(parts.field(name), "+"), ",", ".")
        return _floats(pc.if_else(pc.equal(text, ""), "0", text))

    half = pc.utf8_lower(parts.field("half")).to_numpy(zero_copy_only=False)
    hours = np.where(half == "", number("hours"), number("hours") % 12 + 12 * (half == "p"))
    zone = number("zone") + np.copysign(number("zone_minutes") / 60, number("zone"))
    times = 3600 * (hours - zone) + 60 * number("minutes") + number("seconds")
    is_blank = pc.equal(cells, "").to_numpy(zero_copy_only=False)
    dates = pc.replace_substring_regex(parts.field("date"), r"[-./, ]+", " ").filter(~is_blank)
    if is_blank.all():
        return None
    times[is_blank] = np.nan
    if not pc.any(pc.not_equal(dates, "")).as_py():
        return times
    # Day first or month first: the wrong one makes time leap about.
    readings = [times[~is_blank] + days for days in _days(dates)]
    if not readings:
        return None
    times[~is_blank] = min(readings, key=lambda seconds: np.abs(np.diff(seconds)).sum())
    return times


def _days(dates: Cells) -> list[Floats]:
    """The dates in seconds, by each format that fits them all."""
    encoded, found = dates.dictionary_encode(), []
    for format in _DATE_FORMATS:
        days = pc.strptime(encoded.dictionary, format, "s", error_is_null=True)
        if days.null_count == 0:
            found.append(_floats(days.cast(pa.int64()))[encoded.indices.to_numpy()])
    return found


def _floats(cells: Cells) -> Floats:
    return np.array(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
