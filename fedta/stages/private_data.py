"""Keeping private samples from deciding the classes, which are published."""

import numpy as np

from fedta.config import Config
from fedta.data.dataset import Dataset
from fedta.readers.notes import listed
from fedta_hardware import InputError


def check_classes_are_public(config: Config, dataset: Dataset) -> None:
    """Refuse a class that only private samples have, unless the config lists it. The model would reveal it."""
    if not config.isolates_samples or config.data.classes or not dataset.train:
        return
    public = dataset.test.labels if dataset.test else np.zeros(0, np.int64)
    if secret := [dataset.classes[label] for label in np.setdiff1d(dataset.train.labels, public)]:
        raise InputError(
            f"[privacy] needs data.classes, with all classes that may occur. The test set of {dataset.name} has no "
            f"{listed(secret)}, so the model would reveal that the private samples do."
        )
