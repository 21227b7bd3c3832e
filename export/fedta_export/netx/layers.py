"""Reading one layer of a netx file. Where netx misreads what SLAYER meant, we follow netx and warn."""

import logging

import h5py
import numpy as np

from fedta_export.netx.common import check_dense_weights, type_of
from fedta_hardware import Cuba, Geometry, InputError, Layer
from fedta_hardware.formats import DECAY_ONE, MAX_DELAY_STEPS, MAX_WEIGHT, MIN_WEIGHT
from fedta_hardware.geometry import Pair
from fedta_hardware.network import Integers, Setting

log = logging.getLogger(__name__)

MAX_VALUES = 1 << 29
NO_NEURON = Cuba(current_decay=0, voltage_decay=DECAY_ONE, threshold=1 << 17)  # what netx gives such a layer


def read_layer(group: h5py.Group, input_shape: tuple[int, ...] | None) -> Layer:
    if isinstance(group["weight"], h5py.Group):
        raise InputError("it has complex weights, which fedta lacks")
    kind, weight, neuron = type_of(group), _integers(group["weight"]), _neuron(group)
    if kind == "dense":
        weight = _dense_weights(group, weight)
        return Layer(weight, _bias(group, len(weight)), neuron, _delay(group, weight))
    if "delay" in group:
        raise InputError(f"it is a {kind} layer with delays, which netx ignores. Train it without them.")
    if input_shape is None:
        raise InputError("the file does not record its input's shape [channel, y, x], and none was given")
    weight = weight.reshape(weight.shape[:4])
    stride, padding, dilation = (_pair(group[name]) for name in ("stride", "padding", "dilation"))
    shape = tuple(int(size) for size in group["shape"][()])
    if kind == "pool" and len(input_shape) == 3:
        weight, padding = _pool_as_conv(group, weight[0, 0], input_shape, stride, padding)
    groups = len(weight) if kind == "pool" else int(group["groups"][()])
    geometry = Geometry(input_shape, len(weight), (weight.shape[2], weight.shape[3]), stride, padding, dilation, groups)
    if geometry.shape != shape:
        raise InputError(f"an input of {list(input_shape)} makes it {list(geometry.shape)}, but it is {list(shape)}")
    return Layer(weight, _bias(group, len(weight)), neuron, geometry=geometry)


def _pool_as_conv(
    group: h5py.Group, kernel: Integers, input_shape: tuple[int, ...], stride: Pair, padding: Pair
) -> tuple[Integers, Pair]:
    """SLAYER pads an uneven image at its end only. Padding both ends, with zeros leading the kernel, does the same."""
    channels, height, _ = input_shape
    extra = np.array(input_shape[1:]) % kernel.shape
    if channels > 1 and (stride[0] != len(kernel) or padding[0] or (height + extra[0]) % len(kernel)):
        _warn(group, "SLAYER lets this pool's window run from one channel into the next, and a conv cannot")
    kernel = np.pad(kernel, [(extra[0], 0), (extra[1], 0)])
    return np.tile(kernel, (channels, 1, 1, 1)), (padding[0] + int(extra[0]), padding[1] + int(extra[1]))


def _dense_weights(group: h5py.Group, weight: Integers) -> Integers:
    if weight.ndim == 1:
        weight = weight.reshape(int(np.prod(group["shape"][()])), -1)
    if weight.min() < 0 < weight.max() and (weight.min() < MIN_WEIGHT or weight.max() > MAX_WEIGHT):
        _warn(group, f"netx clips its weights to the range {MIN_WEIGHT} to {MAX_WEIGHT}")
        weight = weight.clip(MIN_WEIGHT, MAX_WEIGHT)
    check_dense_weights(weight)
    return weight


def _bias(group: h5py.Group, channels: int) -> Integers:
    """It wraps at 16 bits in Lava."""
    bias = _integers(group["bias"]) if "bias" in group else np.zeros(channels)
    return bias.astype(np.int16).astype(np.int32)


def _delay(group: h5py.Group, weight: Integers) -> Integers | None:
    if "delay" not in group:
        return None
    delay = _integers(group["delay"])
    if delay.max() > MAX_DELAY_STEPS:
        _warn(group, f"netx clamps its delays to {MAX_DELAY_STEPS} steps")
        delay = delay.clip(0, MAX_DELAY_STEPS)
    if delay.shape == weight.shape[:1]:
        _warn(group, "SLAYER delays this layer's output, but netx delays its input, which differs if it has a bias")
        delay = delay[:, None]
    return np.broadcast_to(delay, weight.shape)


def _neuron(group: h5py.Group) -> Cuba:
    if "neuron" not in group:
        _warn(group, "it has no neurons, so netx gives it ones that sum their input and never fire")
        return NO_NEURON
    neuron = group["neuron"]
    if (kind := type_of(neuron)) not in ("CUBA", "LOIHI"):
        raise InputError(f"its neurons have the type '{kind}', which fedta lacks. It has CUBA.")
    if "weight_exp" in neuron:
        _warn(group, "netx ignores the weight exponents of WgtScaleBatchNorm")
    if "gradedSpike" in neuron and neuron["gradedSpike"][()]:
        _warn(group, "netx sends plain spikes where SLAYER sent graded ones")
    return Cuba(*(_setting(neuron[name]) for name in ("iDecay", "vDecay", "vThMant")))


def _integers(dataset: h5py.Dataset) -> Integers:
    """SLAYER stores floats, and netx cuts off their fractions."""
    if dataset.size > MAX_VALUES:  # a few bytes of a file can declare any size
        raise InputError(f"{dataset.name[1:]} has {dataset.size:,} values, and the limit is {MAX_VALUES:,}")
    values = np.asarray(dataset[()])
    if not (np.abs(values.astype(np.float64)) < 2**31).all():
        raise InputError(f"{dataset.name[1:]} holds NaN, or a number too large")
    return values.astype(np.int32)


def _setting(dataset: h5py.Dataset) -> Setting:
    values = _integers(dataset).ravel().tolist()
    return values[0] if len(values) == 1 else tuple(values)


def _pair(dataset: h5py.Dataset) -> Pair:
    y, x = np.broadcast_to(_integers(dataset), 2).tolist()
    return y, x


def _warn(group: h5py.Group, problem: str) -> None:
    log.warning("%s, %s: %s. These results follow Lava, not SLAYER.", group.file.filename, group.name[1:], problem)
