"""See why a weakly supervised pathology model flags a slide.

The public names, listed in __init__.pyi, load on first use, so that this imports no torch.
"""

import os

import lazy_loader

# Off unless the user has set them. This comes first: onnxruntime reads its switch on import.
for _switch in ("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"):
    os.environ[_switch] = os.environ.get(_switch) or "1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
