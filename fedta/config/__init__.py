"""Settings: their schema, reading them from TOML, and writing them back."""

from fedta.config.load import load_config as load_config
from fedta.config.schema import Config as Config
