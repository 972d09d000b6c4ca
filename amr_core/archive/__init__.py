"""Many recordings searched as one."""

from amr_core.archive.archive import Archive

__all__ = ["Archive"]
