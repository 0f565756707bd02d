"""What a download says about itself, because its columns cannot."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

NOTE_KEY = b"cautio.log"
PARTS = ("state", "next_state")


class Note(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    # These hold for any rows of the file, and beside any options.
    coordinates: dict[str, str]  # by field of the state
    input_names: list[str]
    has_inputs: bool
    numbers: dict[str, int | float]  # the actions that had to be written as text
    bits: dict[str, Literal[16, 32]]  # by column, since its type may be wider

    # These hold only if the file reads as the log with this id.
    id: str
    exact: list[NonNegativeInt]
    has_exact_inputs: bool

    def columns(self, part: str) -> list[str]:
        return [f"{part}.{field}" for field in self.coordinates]


def note_in(schema: Any, names: list[str]) -> Note | None:
    """Arrow keeps metadata through edits, so a note on other columns than `names` is none."""
    if (text := (schema.metadata or {}).get(NOTE_KEY)) is None:
        return None
    try:
        note = Note.model_validate_json(text)
    except ValidationError:
        raise ValueError("its note on the data set cannot be read") from None
    present = {name for name in names if name.partition(".")[0] in PARTS}
    described = {name for part in PARTS for name in note.columns(part)}
    return note if present == described and present else None


def joined_note(notes: list[Note | None]) -> Note | None:
    """For files that are read as one table."""
    known = [note for note in notes if note]
    if not known:
        return None
    stated = [pair for note in known for pair in note.bits.items()]
    return known[0].model_copy(
        update={
            "has_inputs": any(note.has_inputs for note in known),
            "bits": dict(sorted(stated, key=lambda pair: -pair[1])),
        }
    )
