"""Settings, read from CAUTIO_* environment variables. docs/running.md leads to them all."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator

from cautio.numerics.cores import core_count
from cautio.questions.limits import QuestionLimits

SHORTEST_KEY = 16


class Settings(QuestionLimits):
    data_dir: Path = Path("~/.local/share/cautio")
    database_url: str | None = None
    cache_bytes: PositiveInt = 4 * 2**30
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_keys: SecretStr | None = None
    quota_bytes: PositiveInt = 20 * 2**30

    run_jobs: bool = True
    job_slots: PositiveInt = Field(default_factory=lambda: max(core_count(), 2))
    job_retention: PositiveFloat = 7 * 86_400.0
    worker_timeout: PositiveFloat = 10.0
    max_jobs: PositiveInt = 100
    default_job_time_limit: PositiveFloat = 3600.0
    max_job_time_limit: PositiveFloat = 86_400.0

    max_running: PositiveInt = Field(default_factory=lambda: max(2 * core_count(), 8))
    max_waiting: NonNegativeInt = 128
    max_wait: PositiveFloat = 30.0
    max_uploads: PositiveInt = 2
    max_buffered_bytes: PositiveInt = 256 * 2**20
    body_timeout: PositiveFloat = 30.0
    shutdown_grace: PositiveFloat = 5.0

    def for_jobs(self) -> "Settings":
        """With a job's limits on time in place of a request's."""
        limits = {
            "default_time_limit": self.default_job_time_limit,
            "max_time_limit": self.max_job_time_limit,
        }
        return self.model_copy(update=limits)

    @field_validator("api_keys")
    @classmethod
    def _keys_are_usable(cls, keys: SecretStr | None) -> SecretStr | None:
        secrets = [secret for _, secret in named_keys(keys)]
        if keys and not secrets:
            raise ValueError("it holds no key")
        if not all(len(s) >= SHORTEST_KEY and s.isascii() and s.isprintable() for s in secrets):
            raise ValueError(f"each key needs at least {SHORTEST_KEY} printable ASCII characters")
        if len(set(secrets)) < len(secrets):
            raise ValueError("a key is listed twice")
        return keys


def named_keys(keys: SecretStr | None) -> list[tuple[str, str]]:
    """From `name:key,name:key`. A name may be left out."""
    entries = (
        entry.rpartition(":") for entry in (keys.get_secret_value() if keys else "").split(",")
    )
    return [
        (name.strip(), secret.strip()) for name, colon, secret in entries if colon or secret.strip()
    ]
