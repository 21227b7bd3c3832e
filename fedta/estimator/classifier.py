"""`SpikingClassifier`: the pipeline behind scikit-learn's interface. It writes no file unless it is asked to export."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from fedta.estimator import inputs
from fedta.estimator.arrays import doubts_about, frames_of, training_set
from fedta.estimator.settings import COUNTS, checked_rate, checked_resolutions, config_of, step_for_bands
from fedta.runs.model import to_folded_network, to_integer_network
from fedta.runs.noise import NoiseLevel, budget_warnings
from fedta.stages import pipeline
from fedta.stages.prepare import choose_device
from fedta.stages.time_steps import step_warnings
from fedta.support.units import format_energy, resolution_of, rounded_up, step_ns
from fedta.targets import target_named
from fedta.targets.base import DeviceOptions
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.fit import Fit, check_fit
from fedta_hardware.placement import place
from fedta_hardware.quantize import quantize
from fedta_sim.score import score


class SpikingClassifier(ClassifierMixin, BaseEstimator):
    """A spiking network that learns from arrays, and predicts as the chip would: with its integer network.

    X is [sample, time, channel], or [sample, time] for one channel, or a list of [time, channel] of any lengths.

    Parameters
    ----------
    rate_hz : The rows of X in a second. If unset, a row lasts `dt`.
    dt : The time step of resolution 1, such as "20ms". If unset, one row, or as many as keep a sample within 200
        steps, or with "bands" about 10 ms. Without `rate_hz` too, 10 ms.
    hidden : The neurons in each hidden layer. If unset, [128, 128]. With `epsilon`, fixed layers take their place.
    resolutions : The time steps to train for, as multiples of `dt`. The clients take them in turn.
    energy, size : The most modelled energy for a sample with Loihi's costs, such as "20uJ", and the most synapse
        memory, such as "50kB". Training prunes, and takes fewer bits, to stay within them at all `resolutions`.
    seed : It decides every random draw, but for the noise of a private fit.
    epsilon : The privacy budget of each call of `fit`. It protects one sample or, if `settings` has
        {"privacy.unit": "person"}, each of the `clients` whole. It needs `classes`.
        Those, a sample's shape and the set of clients count as public.
    rounds : The rounds of local training and averaging. If unset, 20, or with `epsilon` 10.
    epochs : The passes over a client's samples in a round. If unset, from 10 for up to 1,100 samples down to 1 for
        10,000 or more. With `epsilon` it is not used.
    encoder : "value", "bands" or "delta" for measured values, or "counts" for spikes. If unset, X is counts if it is
        boolean or, without `epsilon`, holds whole numbers from 0 to 255 of which at least half are 0. Otherwise the
        data choose between "value" and "bands".
    columns : The channels' names, by which an export finds them in files and streams. If unset, those of a list of
        data frames, or else x0, x1, …
    scale : The usual size of the values: one number, or one for each channel. If unset, it is measured, as is their
        offset.
    classes : All labels that may occur. If unset, those in y.
    settings : Any other keys of a config, such as {"augment.rotation": 40}.
    device : "auto", "cpu" or "cuda".
    verbose : Whether to show a progress bar. If unset, a terminal or a notebook shows one, which leaves no line behind.

    Attributes
    ----------
    classes_ : The labels, in the order of `predict_proba`'s columns.
    encoder_, columns_, rate_hz_ : What was given for these, or else chosen. Counts have no columns.
    epsilon_ : The most that any client has spent, or None if the fit is not private.
    energy_joules_ : With `energy` and no `epsilon`, what a training sample takes at the costliest resolution.
    size_bytes_ : The synapse memory at the resolution that takes the most.
    history_ : A record of each round, with the clients' losses and the validation accuracy.
    model_ : The float model, from which each resolution's integer network is made.
    """

    def __init__(
        self,
        *,
        rate_hz: float | None = None,
        dt: str | None = None,
        hidden: Sequence[int] | None = None,
        resolutions: Sequence[float] = (1,),
        energy: str | None = None,
        size: str | int | None = None,
        seed: int = 0,
        epsilon: float | None = None,
        rounds: int | None = None,
        epochs: int | None = None,
        encoder: str | None = None,
        columns: Sequence[str] | None = None,
        scale: float | Sequence[float] | None = None,
        classes: Sequence[Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        verbose: bool | None = None,
    ) -> None:
        self.rate_hz, self.dt, self.hidden, self.resolutions = rate_hz, dt, hidden, resolutions
        self.seed, self.epsilon, self.rounds, self.epochs = seed, epsilon, rounds, epochs
        self.encoder, self.columns, self.scale, self.classes = encoder, columns, scale, classes
        self.energy, self.size = energy, size
        self.settings, self.device, self.verbose = settings, device, verbose

    def fit(self, X: Any, y: ArrayLike, clients: ArrayLike | None = None) -> Self:
        """Train a new model. With `clients`, which has a value for each sample, each distinct value is a client."""
        columns = inputs.column_names(X) if self.columns is None else [str(name) for name in np.ravel(self.columns)]
        samples = inputs.to_samples(X, columns)
        classes, labels = inputs.to_labels(y, len(samples), self.classes)
        owners = inputs.to_clients(clients, len(samples))
        parameters = self.get_params() | {"columns": columns}
        config, rate_hz, dt_ns = config_of(parameters, samples, inputs.class_names(classes), owners)
        if clients is not None and config.unit != "person":  # a protected person may have any number
            inputs.check_sizes(clients)
        data, device = training_set(samples, labels, owners, config, rate_hz), choose_device(self.device)
        if data.reading and (dt := step_for_bands(parameters, config, data.reading.encoder)):
            config, rate_hz, dt_ns = config_of(parameters | {"dt": dt}, samples, inputs.class_names(classes), owners)
            config = config.with_encoder(data.reading.encoder)
            data = training_set(samples, labels, owners, config, rate_hz)

        with _progress_bar(config.federation.rounds, self.verbose) as bar:
            store = pipeline.Store(after_round=bar.update)
            self.model_ = pipeline.fit(data, config, store, device)
        if privacy := store.privacy:
            for warning in budget_warnings(NoiseLevel.of(privacy, len(classes)), None, privacy.unclear):
                warnings.warn(warning, stacklevel=2)

        self.classes_, self.history_, self.rate_hz_ = classes, list(store.history), rate_hz
        self.encoder_, self.columns_ = self.model_.config.data.encoder or COUNTS, config.data.columns
        self.epsilon_ = store.privacy and (store.privacy.epsilon if store.privacy.private else inf)
        self._dt_ns, self._resolution = dt_ns, checked_resolutions(self.resolutions)[0]
        self._shape, self._names = samples[0].shape[1:], columns
        self.energy_joules_ = (self.history_[-1].group or {}).get("sample_joules") if self.history_ else None
        if (most := config.export.energy) and (self.energy_joules_ or 0) > most:
            taken = format_energy(rounded_up(self.energy_joules_ or 0))
            warnings.warn(f"a training sample takes {taken}, over the budget. Try a narrower hidden.", stacklevel=2)
        return self

    @property
    def size_bytes_(self) -> int:
        """The synapse memory at the resolution that takes the most."""
        config = self.model_.config
        networks = (to_integer_network(self.model_, config.step_ns(resolution)) for resolution in config.resolutions)
        return max(self._fit_of(network).synapse_bytes for network in networks)

    def predict(self, X: Any, *, rate_hz: float | None = None, resolution: float | None = None) -> np.ndarray:
        """Return each sample's label. `rate_hz` is that of this X, and `resolution` is by default the first."""
        places = self._logits(X, rate_hz, resolution).argmax(axis=1)
        return np.asarray(self.classes_[places])

    def predict_proba(self, X: Any, *, rate_hz: float | None = None, resolution: float | None = None) -> np.ndarray:
        """Return the probabilities [sample, class], in the order of `classes_`."""
        return np.asarray(softmax(self._logits(X, rate_hz, resolution), axis=1))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        rate_hz: float | None = None,
        resolution: float | None = None,
    ) -> float:
        """Return the accuracy of `predict`."""
        predicted = self.predict(X, rate_hz=rate_hz, resolution=resolution)
        return float(
            accuracy_score(inputs.one_for_each("y", y, len(predicted)), predicted, sample_weight=sample_weight)
        )

    def export(
        self,
        path: str | PathLike[str],
        resolution: float | None = None,
        *,
        target: str = "netx",
        rate_hz: float | None = None,
        window: str | None = None,
        hop: str | None = None,
    ) -> Path:
        """Write the network with which `predict` answers, and return the path.

        With the target "c" that is a folder, for a device at `rate_hz` or else at the rate of training. It answers
        for each `window` and after each `hop`, such as "960ms", or else as in training. Other targets warn if the
        network does not fit the chip.
        """
        dt_ns, file = self._step_ns(resolution), Path(path).expanduser()
        device = DeviceOptions.of(None if rate_hz is None else checked_rate(rate_hz), window, hop)
        writer = target_named(target).for_device(device)
        writer.check(file)
        config, folded = self.model_.config, to_folded_network(self.model_, dt_ns)
        if target != "c":
            fit = self._fit_of(quantize(folded, config.export.weight_bits))
            for problem in fit.problems:
                warnings.warn(f"{file} does not fit the chip: {problem.message}", stacklevel=2)
            if fit.synapse_bytes > (config.export.size or inf):
                warnings.warn(f"{file} takes {fit.synapse_bytes:,} bytes of synapses, over the budget", stacklevel=2)
        if config.export.energy and dt_ns < config.step_ns(config.resolutions[0]):
            warnings.warn(f"{file} may exceed the budget for energy, which was met at longer time steps", stacklevel=2)
        writer.write(folded, file, config.export.weight_bits)
        return file

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.non_deterministic = True, self.epsilon is not None
        return tags

    def _fit_of(self, network: IntegerNetwork) -> Fit:
        chip = self.model_.config.chip.limits()
        return check_fit(network, place(network, chip), chip)

    def _step_ns(self, resolution: float | None) -> int:
        """Return the time step of a resolution, and warn if the model may do badly there."""
        check_is_fitted(self)
        resolution, *more = checked_resolutions(self._resolution if resolution is None else resolution)
        dt_ns = step_ns(resolution, self._dt_ns)
        if more or dt_ns < 1:
            raise InputError("resolution must be one positive multiple of dt, such as 2")
        config = self.model_.config
        own = resolution_of(dt_ns, config.data.dt)
        if not (own in config.resolutions and config.shares_statistics):  # those serve even without a client
            for warning in step_warnings(self.model_, own):
                warnings.warn(f"resolution {resolution:g}: {warning}", stacklevel=2)
        return dt_ns

    def _logits(self, X: Any, rate_hz: float | None, resolution: float | None) -> np.ndarray:
        dt_ns, samples = self._step_ns(resolution), inputs.to_samples(X, self._names)
        inputs.check_channels(samples, self._shape)
        rate_hz = self.rate_hz_ if rate_hz is None else checked_rate(rate_hz)
        network, frames = to_integer_network(self.model_, dt_ns), frames_of(samples, self.model_.config, rate_hz, dt_ns)
        for doubt in doubts_about(samples, self.model_, rate_hz):
            warnings.warn(doubt, stacklevel=3)
        scored = score(network, frames)
        if np.any(scored.overflows):
            warnings.warn("A value has left the chip's range, so answers may be wrong. Check X's unit.", stacklevel=3)
        assert network.output.logit_scale is not None
        return np.asarray(scored.outputs * network.output.logit_scale / frames.lengths[:, None])


def _progress_bar(rounds: int, verbose: bool | None) -> tqdm:
    """Return a bar of plain text, which a notebook shows without widgets. Unasked, it vanishes at its end."""
    watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    shown = watched if verbose is None else verbose
    return tqdm(desc="Training", total=rounds, unit="round", leave=bool(verbose), disable=not shown)
