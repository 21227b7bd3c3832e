"""This function has moved to `fedta.data.sources`."""

from fedta.data.sources import open_unlabelled as open_unlabelled
