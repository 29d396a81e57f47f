"""The exceptions that the library raises on purpose."""


class Slide2PixelError(Exception):
    """A fault in the user's input. The message names the file, the value and the fix."""


class RunError(Slide2PixelError):
    """A fault that is no slide's, such as a full disk. It stops a run over many slides."""


class CancelledError(Exception):
    """Raised by a progress callback to stop the work that called it."""
