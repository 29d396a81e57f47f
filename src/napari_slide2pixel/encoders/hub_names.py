"""Names on the Hugging Face hub. It imports next to nothing, so that commands can start with it."""

import os
import re
from pathlib import Path


def is_hub_name(source: str | os.PathLike[str]) -> bool:
    """Tell OWNER/NAME from a path. A mistyped name in a folder here must not be sent anywhere."""
    name = Path(source).as_posix()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.exists()
