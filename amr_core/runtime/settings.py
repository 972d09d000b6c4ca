"""Every setting that comes from the environment."""

from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings

from amr_core.core.errors import AmrError

Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseSettings, env_prefix="AMR_", env_ignore_empty=True):
    cache_dir: Annotated[Path, AfterValidator(Path.expanduser)] = Field(
        default_factory=lambda: platformdirs.user_cache_path("amr")
    )
    cache_gb: Annotated[float, Field(ge=0)] = 10
    float32: bool = False
    max_hours: Amount | None = None
    max_upload_mb: Amount | None = None
    space_id: str = Field(default="", validation_alias="SPACE_ID")  # set by the Hub on a Space

    @property
    def longest_recording(self) -> float:
        """Seconds. A public Space takes less, so that one visitor cannot hold up the rest."""
        return 3600 * (self.max_hours or (3 if self.space_id else 48))

    @property
    def largest_upload(self) -> int:
        """Bytes."""
        return int(2**20 * (self.max_upload_mb or (500 if self.space_id else 20000)))


def settings() -> Settings:
    """Read the environment. This takes a fraction of a millisecond, so keep it out of loops."""
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        name = f"AMR_{fault['loc'][0]}".upper()
        raise AmrError(f"{name} cannot be {fault['input']!r}: {fault['msg']}.") from error
