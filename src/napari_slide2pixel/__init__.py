"""See why a weakly supervised pathology model flags a slide.

The public names, listed in __init__.pyi, load on first use, so that this imports no torch.
"""

import os

import lazy_loader

# Before anything imports them: onnxruntime's own switch can come too late.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
