"""Many recordings searched as one."""

from amr_core.archive.archive import Archive
from amr_core.archive.counts import count_moments
from amr_core.formats.survey import Survey

__all__ = ["Archive", "Survey", "count_moments"]
