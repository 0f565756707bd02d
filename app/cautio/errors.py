"""Every way in which Cautio refuses a question, arranged by what the caller should change."""

from typing import Any, ClassVar


class CautioError(Exception):
    """A refusal with a stable name, a sentence for people, and facts for programs."""

    name: ClassVar[str]
    title: ClassVar[str]

    def __init__(self, detail: str, **facts: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.facts = facts

    @property
    def type(self) -> str:
        """As in a problem document, after urn:cautio:."""
        return self.name


class InvalidInputError(CautioError):
    name = "invalid-input"
    title = "The request is not valid"


class UnknownActionError(InvalidInputError):
    name = "action-without-data"
    title = "An action has no transitions"


class ContradictionError(InvalidInputError):
    name = "contradiction"
    title = "The data contradict the assumptions"


class UnboundedGrowthError(InvalidInputError):
    name = "bound-overflows"
    title = "The uncertainty outgrows floating point"


class UndefinedError(InvalidInputError):
    name = "formula-undefined"
    title = "A formula may be undefined on the tube"


class TooLargeError(CautioError):
    name = "too-large"
    title = "The request is past a limit"


class TimeLimitError(CautioError):
    name = "time-limit"
    title = "The time limit came before any answer"


class AuditTimeError(TimeLimitError):
    """The audit itself was cut short, so more time would have to go to that first."""


class UnreadableFileError(InvalidInputError):
    name = "unreadable-file"
    title = "The file cannot be read as transitions"


class UnreadableModelError(InvalidInputError):
    name = "unreadable-model"
    title = "The file cannot be read as a model"


class ImpossibleHistoryError(InvalidInputError):
    name = "impossible-history"
    title = "The model gives an observation no chance"


class EpisodesEndError(InvalidInputError):
    name = "episodes-end"
    title = "Episodes may end"


class LeavesRegionError(InvalidInputError):
    name = "leaves-region"
    title = "The state is not proved to stay in the region"


class UnexcitedError(LeavesRegionError):
    name = "not-varied-enough"
    title = "The log does not vary a variable enough to show its effect"


class NoSafeSequenceError(LeavesRegionError):
    name = "no-safe-sequence"
    title = "No sequence is proved to keep the constraints"


class NoDesignError(InvalidInputError):
    name = "no-design"
    title = "No policy was found that is proved to do what was asked"


class NotFoundError(CautioError):
    name = "not-found"
    title = "Nothing is stored under this id"


class StorageError(CautioError):
    name = "storage-unavailable"
    title = "The server's storage cannot be used now"


class DiskFullError(StorageError):
    name = "disk-full"
    title = "The server's disk is full"


class OverQuotaError(TooLargeError):
    name = "over-quota"
    title = "The key's storage is full"


class TooManyJobsError(CautioError):
    name = "too-many-jobs"
    title = "Too many jobs are unfinished"


class BusyError(CautioError):
    name = "busy"
    title = "The server cannot take this request now"


class SlowBodyError(CautioError):
    name = "slow-body"
    title = "The body stopped arriving"


class KeyRequiredError(CautioError):
    name = "key-required"
    title = "A valid API key is required"


class ForeignOriginError(CautioError):
    name = "foreign-origin"
    title = "Only this machine may use the service"


class InternalError(CautioError):
    name = "internal-error"
    title = "Internal Server Error"

    def __init__(self, detail: str = "This is a fault in Cautio, and no bound was given.") -> None:
        super().__init__(f"{detail} The server's log has the cause.")


STATUS_CODES: dict[type[CautioError], int] = {
    InvalidInputError: 422,
    KeyRequiredError: 401,
    ForeignOriginError: 403,
    NotFoundError: 404,
    SlowBodyError: 408,
    TooLargeError: 413,
    TooManyJobsError: 429,
    InternalError: 500,
    BusyError: 503,
    TimeLimitError: 503,
    DiskFullError: 507,
    StorageError: 503,
}


def problem_of(error: CautioError) -> dict[str, Any]:
    status = next(code for kind, code in STATUS_CODES.items() if isinstance(error, kind))
    head = {"type": f"urn:cautio:{error.name}", "title": error.title, "status": status}
    return {**head, "detail": error.detail, **error.facts}
