"""The exceptions that the library raises on purpose."""


class Slide2PixelError(Exception):
    """A fault in the user's input. The message names the file, the value and the fix.

    Args:
        message: What is wrong, in words that the user can act on.
        setting: The name of the argument that would mend the fault, such as `mpp`, or an empty
            string. The command line and the widgets each add how it is set there.

    Attributes:
        setting: As given.
    """

    def __init__(self, message: str, setting: str = "") -> None:
        super().__init__(message)
        self.setting = setting


class RunError(Slide2PixelError):
    """A fault that lies with no one slide, such as a full disk. It stops a run over many slides."""


class CancelledError(Exception):
    """Raised by a progress callback to stop the work that called it."""
