"""The usual names of columns, in any letter case and with any separators."""

import re
import unicodedata

# Earlier groups of a role win over later ones.
ROLE_NAMES = {
    "action": ("action actions act action0 actions0", "a u"),
    "reward": ("reward rewards rew", "r"),
    "terminal": (
        "terminal terminals terminated terminateds termination terminations isterminal "
        "isterminated terminalflag absorbing",
        "done dones isdone doneflag",
    ),
    "not_terminal": ("notdone notdones notterminal nonterminal nonterminals",),
    "episode_end": ("islast episodeend episodeends endofepisode",),
    "episode_start": ("isfirst episodestart episodestarts",),
    "timeout": ("timeout timeouts truncated truncateds truncation truncations timelimittruncated",),
    "step": ("step steps timestep timesteps stepid", "t time timestamp"),
}
_EPISODE = re.compile(
    r"(episode|eps?|trajectory|traj|trial|run|rollout|patient|subject|env)"
    r"(s|ids?|idx|index|no|num|number)?"
)
_INDEX = re.compile(r"|index|unnamed\d*|indexlevel\d+|row")
_STATE_WORD = r"(?:observations?|states?|obs)"


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", re.sub("['′]+$", " next", spaced.strip()).casefold())


def compact(name: str) -> str:
    return "".join(words(name))


def plays(role: str, name: str) -> bool:
    return any(compact(name) in group.split() for group in ROLE_NAMES[role])


def is_episode_id(name: str) -> bool:
    return bool(_EPISODE.fullmatch(compact(name)))


def is_bookkeeping(name: str) -> bool:
    """A data frame's index, or what an environment or an exporter says besides the state."""
    return bool(_INDEX.fullmatch(compact(name))) or words(name)[0] in ("info", "infos", "metadata")


def coordinate_of(name: str) -> tuple[str, bool]:
    """A key that a state column shares with its successor, and whether this is the successor.

    The key starts with "state:" if the name itself says that it is part of the state.
    """
    parts = [part for part in words(name) if part not in ("next", "new", "prime")]
    is_next = len(parts) < len(words(name))
    if not is_next and (joined := re.fullmatch(r"(?:next|new(?=obs|state))(.+)", compact(name))):
        parts, is_next = [joined[1]], True
    if parts and (state := re.fullmatch(_STATE_WORD + r"(\d*)", parts[0])):
        return "state:" + "".join([state[1], *parts[1:]]), is_next
    return "".join(parts), is_next
