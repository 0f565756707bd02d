"""Settings, read from CAUTIO_* environment variables. docs/running.md lists them."""

from pathlib import Path

from pydantic import PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CAUTIO_", frozen=True, allow_inf_nan=False, env_ignore_empty=True
    )

    data_dir: Path = Path("~/.local/share/cautio")
    database_url: str | None = None
    cache_bytes: PositiveInt = 4 * 2**30

    max_upload_bytes: PositiveInt = 2 * 2**30
    max_unpacked_bytes: PositiveInt = 4 * 2**30
    max_rows: PositiveInt = 10_000_000
    max_columns: PositiveInt = 2048
    max_body_bytes: PositiveInt = 32 * 2**20
    max_dimensions: PositiveInt = 256
    max_actions: PositiveInt = 256
    max_horizon: PositiveInt = 200
    max_ranking: PositiveInt = 65_536
    max_batch: PositiveInt = 100_000
    max_batch_ranking: PositiveInt = 500_000
    default_time_limit: PositiveFloat = 30.0
    max_time_limit: PositiveFloat = 600.0
