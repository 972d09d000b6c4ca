"""Errors that the user can act on."""


class AmrError(Exception):
    """Carries one sentence for the user: the command and the page show it without a traceback."""


class DownloadError(AmrError):
    """A model is neither on this machine nor served by the hub."""
