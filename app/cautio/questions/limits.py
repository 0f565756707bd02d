"""Limits on the size and the time of a question, from CAUTIO_* environment variables."""

from pydantic import PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from cautio.errors import TooLargeError
from cautio.tables.source import Limits


class QuestionLimits(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CAUTIO_", frozen=True, allow_inf_nan=False, env_ignore_empty=True
    )

    max_upload_bytes: PositiveInt = 2 * 2**30
    max_unpacked_bytes: PositiveInt = 4 * 2**30
    max_rows: PositiveInt = 10_000_000
    max_columns: PositiveInt = 2048
    max_body_bytes: PositiveInt = 32 * 2**20
    max_answer_bytes: PositiveInt = 256 * 2**20
    max_dimensions: PositiveInt = 256
    max_actions: PositiveInt = 256
    max_horizon: PositiveInt = 200
    max_tube_horizon: PositiveInt = 2000
    max_ranking: PositiveInt = 65_536
    max_batch: PositiveInt = 100_000
    max_batch_ranking: PositiveInt = 500_000
    max_model_states: PositiveInt = 100_000
    max_model_actions: PositiveInt = 4096
    max_model_observations: PositiveInt = 4096
    max_model_entries: PositiveInt = 10_000_000
    default_time_limit: PositiveFloat = 30.0
    max_time_limit: PositiveFloat = 600.0

    def require(self, count: float, limit: str, field: str, what: str) -> None:
        most = getattr(self, limit)
        if count > most:
            raise TooLargeError(
                f"{field} has {count} {what}, and the limit is {most} (CAUTIO_{limit.upper()}).",
                field=field,
                limit=most,
            )

    @property
    def of_tables(self) -> Limits:
        return Limits(*(getattr(self, f"max_{limit}") for limit in Limits._fields))
