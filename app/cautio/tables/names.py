"""The usual names of columns, in any letter case and with any separators."""

import re
import unicodedata

# Earlier groups of a role win over later ones.
ROLE_NAMES = {
    "action": ("action actions act acts action0 actions0", "a u"),
    "reward": ("reward rewards rew rews", "r nextreward"),
    "terminal": (
        "terminal terminals terminated terminateds termination terminations isterminal "
        "isterminated terminalflag absorbing nextterminated nextterminal",
        "done dones isdone doneflag donesfloat nextdone gameover episodeterminals",
    ),
    "not_terminal": ("notdone notdones notterminal nonterminal nonterminals",),
    "episode_end": ("islast episodeend episodeends endofepisode",),
    "episode_start": ("isfirst episodestart episodestarts",),
    "resumes": ("resumes",),
    "timeout": (
        "timeout timeouts truncated truncateds truncation truncations timelimittruncated "
        "nexttruncated",
    ),
}
_EPISODE = re.compile(
    r"(episode|eps?|trajectory|traj|trial|run|rollout|patient|subject|session|game|env|agent)"
    r"(s|ids?|idx|index|no|nr|num|number|count|uuid)?"
)
_ID_WORDS = {"id", "ids", "uuid", "guid", "batch", "lot", "worker", "seed", "experiment"}
_INDEX = re.compile(r"|index|unnamed\d*|indexlevel\d+|row|id|rowid")
_CLOCK = re.compile(r"t|time|timestamps?|date|datetime|elapsed|(time|episode)?steps?|stepid")
_CLOCK_QUALIFIERS = re.compile(
    r"[munµμ]?s|secs?|(milli|micro|nano)?seconds?|min|mins|minutes?|h|hrs?|hours?|d|days?|in|of|"
    r"utc|gmt|local|unix|epoch|iso|sim|simulation|wall|clock|global|sample|stamp|id|index|idx|no|"
    r"nr|num|number|count"
)
_NOTE_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks"}
ALIKE_OR_APART = "Spell them alike or apart"
_NEXT_MARK = r"['′]+$|(?<=[a-z])_$|_t(p|\+)1$"
_STATE_WORD = r"(?:observations?|states?|obs)"


class Spellings:
    """Labels that differ only in case or a full stop are more likely a slip than two things."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}

    def other_than(self, label: str) -> str | None:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        first = self._seen.setdefault(plain, label) if len(label) > 2 else label
        return None if first == label else first


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", re.sub(_NEXT_MARK, " next", spaced.strip()).casefold())


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def compact(name: str) -> str:
    return "".join(words(name))


def plays(role: str, name: str) -> bool:
    return any(compact(name) in group.split() for group in ROLE_NAMES[role])


def is_fallback(role: str, name: str) -> bool:
    return compact(name) in ROLE_NAMES[role][-1].split()


def is_episode_id(name: str) -> bool:
    return bool(_EPISODE.fullmatch(compact(name)))


def may_be_id(name: str) -> bool:
    return bool(_ID_WORDS.intersection(words(name)))


def is_clock(name: str) -> bool:
    """Whatever unit it has. `T (°C)` is a temperature, so a letter alone needs a unit of time."""
    bare = words(re.sub(r"[(\[].*[)\]]", " ", name))
    parts = words(name) if bare == ["t"] else bare
    own = [part for part in parts if not _CLOCK_QUALIFIERS.fullmatch(part)]
    if own == ["t"] and {"min", "d", "h", "in", "no", "id"}.intersection(bare):
        return False
    return bool(_CLOCK.fullmatch("".join(own)))


def is_note(name: str) -> bool:
    return bool(_NOTE_WORDS.intersection(words(name)))


def stem_of(name: str) -> str | None:
    """What numbered columns such as u1 and u2 share."""
    numbered = re.fullmatch(r"(\D+)\d+", compact(re.sub(r"\s*\(.*\)", "", name)))
    return numbered[1] if numbered else None


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(compact(name)))


def is_info(name: str) -> bool:
    """What an environment or an exporter says besides the state."""
    return words(name)[:1] in (["info"], ["infos"], ["metadata"])


def is_earlier(name: str) -> bool:
    return words(name)[:1] in (["prev"], ["previous"])


def coordinate_of(name: str) -> tuple[str, bool]:
    """A key that a state column shares with its successor, and whether this is the successor.

    The key starts with "state:" if the name itself says that it is part of the state.
    """
    parts = [part for part in words(name) if part not in ("next", "new", "prime")]
    is_next = len(parts) < len(words(name))
    if len(parts) > 1:
        parts = [part for part in parts if part not in ("current", "curr", "cur")]
        parts = parts[:-1] if parts[1:] == ["t"] and re.fullmatch(_STATE_WORD, parts[0]) else parts
    if not is_next and (joined := re.fullmatch(r"(?:next|new(?=obs|state))(.+)", compact(name))):
        parts, is_next = [joined[1]], True
    if parts and (state := re.fullmatch(_STATE_WORD + r"(\d*)", parts[0])):
        return "state:" + "".join([state[1], *parts[1:]]), is_next
    return "".join(parts), is_next
