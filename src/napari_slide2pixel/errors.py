"""The exceptions that the library raises on purpose."""


class Slide2PixelError(Exception):
    """A fault in the user's input. The message names the file, the value and the fix."""


class CancelledError(Exception):
    """Raised by a progress callback to stop the work that called it."""
