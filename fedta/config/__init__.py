"""Settings: their schema, reading them from TOML, and writing them back."""

from fedta.config.load import load_config
from fedta.config.schema import Config

__all__ = ["Config", "load_config"]
