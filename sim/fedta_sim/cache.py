"""Where things that can be made again are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """`FEDTA_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("FEDTA_CACHE") or user_cache_path("fedta")).expanduser().absolute()
