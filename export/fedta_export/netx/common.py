"""What reading and writing netx files share."""

import h5py
import numpy as np

from fedta_hardware import InputError
from fedta_hardware.formats import MAX_WEIGHT, MIN_WEIGHT
from fedta_hardware.network import Integers

FORMAT = 1
SYNAPTIC = ("dense", "conv", "pool")  # the types that become a layer


def groups_of(file: h5py.File) -> list[h5py.Group]:
    return [file[f"layer/{index}"] for index in range(len(file["layer"]))]


def type_of(group: h5py.Group) -> str:
    return str(np.ravel(group["type"].asstr()[()])[0])


def check_dense_weights(weight: Integers) -> None:
    """Refuse weights that netx would change as it loads them."""
    low, high = int(weight.min()), int(weight.max())
    if low < MIN_WEIGHT or high > MAX_WEIGHT:
        raise InputError(f"netx misreads weights outside {MIN_WEIGHT} to {MAX_WEIGHT}, and these span {low} to {high}")
    if high <= 0 and low.bit_count() <= 1:
        raise InputError(f"netx misreads a matrix with no positive weight whose least is {low}")
