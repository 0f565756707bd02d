"""The usual names of columns, in any letter case and with any separators."""

import re
import unicodedata

# Earlier groups of a role win over later ones.
ROLE_NAMES = {
    "action": ("action actions act action0 actions0", "a u"),
    "reward": ("reward rewards rew", "r nextreward"),
    "terminal": (
        "terminal terminals terminated terminateds termination terminations isterminal "
        "isterminated terminalflag absorbing nextterminated nextterminal",
        "done dones isdone doneflag donesfloat nextdone gameover",
    ),
    "not_terminal": ("notdone notdones notterminal nonterminal nonterminals",),
    "episode_end": ("islast episodeend episodeends endofepisode",),
    "episode_start": ("isfirst episodestart episodestarts",),
    "timeout": (
        "timeout timeouts truncated truncateds truncation truncations timelimittruncated "
        "nexttruncated",
    ),
    "step": ("step steps timestep timesteps stepid episodestep", "t time timestamp date datetime"),
}
_EPISODE = re.compile(
    r"(episode|eps?|trajectory|traj|trial|run|rollout|patient|subject|session|game|env)"
    r"(s|ids?|idx|index|no|nr|num|number|count|uuid)?"
)
_INDEX = re.compile(r"|index|unnamed\d*|indexlevel\d+|row")
_NEXT_MARK = r"['′]+$|(?<=[a-z])_$|_t(p|\+)1$"
_STATE_WORD = r"(?:observations?|states?|obs)"


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", re.sub(_NEXT_MARK, " next", spaced.strip()).casefold())


def compact(name: str) -> str:
    return "".join(words(name))


def plays(role: str, name: str) -> bool:
    return any(compact(name) in group.split() for group in ROLE_NAMES[role])


def is_fallback(role: str, name: str) -> bool:
    return compact(name) in ROLE_NAMES[role][-1].split()


def is_episode_id(name: str) -> bool:
    return bool(_EPISODE.fullmatch(compact(name)))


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
