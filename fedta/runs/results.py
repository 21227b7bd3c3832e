"""The records in results.json, which docs/formats.md describes. Nothing here imports torch."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, SerializerFunctionWrapHandler, model_serializer

from fedta.data.evidence import effective_samples
from fedta.data.people import names_of
from fedta.data.spelling import natural_order
from fedta.data.windows import Windows
from fedta.federation.history import RoundRecord
from fedta.model import tally
from fedta.runs.confidence_intervals import Interval, noised_interval, samples_by_person, wilson_interval
from fedta.runs.measures import Confusion, accuracy, are_unbalanced, balanced_accuracy, confusion_of, macro_f1
from fedta.support.units import plain
from fedta_hardware.costs import CMOS_45NM
from fedta_hardware.errors import RunError
from fedta_hardware.fit import Fit, Overflows, Problem
from fedta_hardware.target import LOIHI_2, CostTable
from fedta_sim.energy import LayerCounts, dense_energy_joules, event_energy_joules
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

FORMAT = 2  # a reader of format 1 would judge the run again, and miss its drift, budgets and C exports
COST_TABLES = {"45nm": CMOS_45NM, "loihi": LOIHI_2.costs}
COSTS = ("macs", "additions", "energy_joules", "seconds")  # of training

Resolution = int | float  # a whole number stays one, as it does in file names
Share = float
Precision = Literal["float", "quantized"]
Training = Literal["alone", "federated", "pooled"]
CountKind = Literal["estimated", "simulated"]  # from the float model's spike rates, or from the integer network
COUNT_KINDS: tuple[CountKind, ...] = ("estimated", "simulated")
ByClass = list[tuple[int, int, int]]  # (class, samples, those classified correctly) for each class that occurs


class JsonRecord(BaseModel):
    """A JSON object with typed fields. It keeps keys that it does not know, since a later release may add some."""

    model_config = ConfigDict(extra="allow")
    absent_if_none: ClassVar[tuple[str, ...]] = ()  # the keys that are left out, where others are written as null

    @model_serializer(mode="wrap")
    def _without_absent_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = serialize(self)
        return {key: value for key, value in fields.items() if value is not None or key not in self.absent_if_none}


class Accuracy(JsonRecord):
    """The share of test samples that each form of the network classifies correctly."""

    float: Share | None = None
    quantized: Share | None = None
    back_to_back: Share | None = None  # as a chip runs samples, without clearing its delay buffers between them

    def of(self, precision: Precision) -> Share | None:
        """Return the float or the quantized accuracy."""
        return self.float if precision == "float" else self.quantized


class LavaCheck(JsonRecord):
    """The number of samples that ran in Lava, and of those that differ from our simulator in any spike or output."""

    samples: int
    mismatches: int


class Counts(JsonRecord):
    """Each layer's events for one sample. In the `_graded` lists, an input count is one message and not many spikes."""

    absent_if_none = ("estimated_graded", "simulated_graded", "checked", "checked_lava")

    estimated: list[LayerCounts] | None = None
    simulated: list[LayerCounts] | None = None
    estimated_graded: list[LayerCounts] | None = None
    simulated_graded: list[LayerCounts] | None = None
    checked: list[LayerCounts] | None = None  # from our spikes, on the samples that Lava ran
    checked_lava: list[LayerCounts] | None = None  # from Lava's spikes

    def of(self, kind: CountKind, graded: bool = False) -> list[LayerCounts]:
        """Return the counts of one kind, or an empty list if they were not measured."""
        return getattr(self, f"{kind}_graded" if graded else kind) or []

    def priced(self, tables: Mapping[str, CostTable], graded: bool = False) -> dict[str, float | None]:
        """Return the joules for each kind of count and each cost table, under names such as `simulated_loihi`."""
        counts = {kind: self.of(kind, graded) for kind in COUNT_KINDS}
        either = counts["simulated"] or counts["estimated"]
        energy = {"dense_45nm": dense_energy_joules(either) if either else None}
        for name, costs in tables.items():
            for kind, layers in counts.items():
                # A float model whose hidden layers send real values has no form on the chip.
                analog = kind == "estimated" and len(layers) > 1 and layers[-1].multiplications
                applies = layers and not (costs is LOIHI_2.costs and analog)
                energy[f"{kind}_{name}"] = event_energy_joules(layers, costs) if applies else None
        return energy


class Energy(JsonRecord):
    """The modelled joules for one sample, named by the kind of count and the cost table."""

    dense_45nm: float | None = None  # the same network without spikes
    estimated_45nm: float | None = None
    simulated_45nm: float | None = None
    estimated_loihi: float | None = None
    simulated_loihi: float | None = None


class Decay(JsonRecord):
    """One decay of one layer, before and after it is rounded to the chip's twelve bits."""

    layer: int
    field: str  # its name in the netx file
    wanted: float  # the share of its state that a neuron should lose in a time step
    value: int
    error: float | None  # the time constant's relative error, or None if it became infinite


class Drift(JsonRecord):
    """One way in which a column of the test signals differs from the training signals."""

    column: str
    kind: Literal["offset", "size", "spectrum", "sign"]
    change: float  # what is added to the offset, or the factor on the deviation or the spectral centroid; -1 for a sign
    spreads: float | None  # how many times the spread between the training people or recordings, if that is known
    person: str | None  # or client, if only theirs have drifted
    reaches_network: bool  # false if the encoder leaves it out


class PersonScore(JsonRecord):
    """One test person's samples, or one client's, and the accuracy on them."""

    samples: int
    accuracy: Share

    @classmethod
    def of(cls, by_class: ByClass) -> Self:
        """Sum up the samples of all classes."""
        _, samples, hits = map(sum, zip(*by_class, strict=True))
        return cls(samples=samples, accuracy=hits / samples)


def added_up(parts: Iterable[Iterable[tuple[int, int, int]]]) -> ByClass:
    """Add up several counts by class."""
    sizes, correct = Counter[int](), Counter[int]()
    for label, samples, hits in (row for part in parts for row in part):
        sizes[label] += samples
        correct[label] += hits
    return [(label, sizes[label], correct[label]) for label in sorted(sizes)]


def by_true_class(confusion: Confusion) -> ByClass:
    """Count each class's samples, and those that are classified correctly."""
    return added_up([[(true, count, count if said == true else 0) for true, said, count in confusion]])


def by_person(samples: float, people: Mapping[str, PersonScore] | None) -> float:
    """Lower a number of independent samples to what their people amount to, if there are several."""
    if not people or len(people) < 2:
        return samples
    return min(samples, samples_by_person([(score.samples, score.accuracy) for score in people.values()]))


def _by_name(names: np.ndarray | None, labels: Indices, hits: np.ndarray) -> dict[str, ByClass]:
    """Count the samples of each person or client by class."""
    counts = {}
    for name in names_of(names):
        own = np.flatnonzero(names == name)
        counts[name] = added_up([[(int(labels[index]), 1, int(hits[index])) for index in own]])
    return counts


class Scored(JsonRecord):
    """A record of scores on a test set, windowed or continuous."""

    if TYPE_CHECKING:  # each record declares these itself, as their order is that of results.json
        test_samples: int | None
        effective_samples: float | None
        people: dict[str, PersonScore] | None

    @property
    def independent_samples(self) -> float:
        """The effective number of test samples or, in the results of an earlier release, their plain number."""
        return self.effective_samples or self.test_samples or 0

    @property
    def interval_samples(self) -> float:
        """The independent samples behind an accuracy's interval, which counts by person."""
        return by_person(self.independent_samples, self.people)


class ResolutionEntry(Scored):
    """Everything that was measured at one resolution. A figure that could not be measured is None."""

    absent_if_none: ClassVar[tuple[str, ...]] = ("weight_bits", "decays", "calibrated", "conversion_loss", "sha256")
    absent_if_none += ("people", "people_by_class", "worst_person", "clients", "clients_by_class", "recall")
    absent_if_none += ("effective_samples", "intervals", "test_in_training", "macro_f1", "balanced_accuracy", "drift")

    resolution: Resolution | None  # a netx file outside a run has none
    dt_seconds: float | None
    test_samples: int | None
    accuracy: Accuracy
    confusion: dict[Precision, Confusion]
    lava: LavaCheck | None
    fit: Fit | None  # None until the resolution is exported
    counts: Counts
    notes: list[str]
    energy: Energy
    weight_bits: int | None = None
    decays: list[Decay] | None = None
    calibrated: bool | None = None
    conversion_loss: float | None = None
    people: dict[str, PersonScore] | None = None  # of the quantized network or, until that is scored, the float one
    people_by_class: dict[str, ByClass] | None = None
    worst_person: str | None = None
    clients: dict[str, PersonScore] | None = None  # each one's own test samples, for the same network as `people`
    clients_by_class: dict[str, ByClass] | None = None
    recall: dict[str, Share] | None = None  # of each class that has test samples, likewise
    macro_f1: Share | None = None  # likewise, as is the next
    balanced_accuracy: Share | None = None
    sha256: str | None = None  # of the netx file that these figures describe
    effective_samples: float | None = None  # the independent samples of these people that the test samples amount to
    intervals: dict[str, Interval] | None = None  # at 95%, for each figure in `accuracy`
    test_in_training: int | None = None  # the test samples that are copies of training data
    drift: list[Drift] | None = None  # None if the signals were not compared

    @classmethod
    def unmeasured(cls, resolution: float | None, dt_ns: int) -> Self:
        """Return an entry that holds no figures yet."""
        return cls(
            resolution=resolution and plain(resolution),
            dt_seconds=dt_ns / 1e9 or None,
            test_samples=None,
            accuracy=Accuracy(),
            confusion={},
            lava=None,
            fit=None,
            counts=Counts(),
            notes=[],
            energy=Energy(),
        )

    @property
    def overflows(self) -> list[Problem]:
        """Return the problems of the fit that only a simulation can find."""
        return [problem for problem in self.fit.problems if problem.limit in Overflows._fields] if self.fit else []

    @property
    def precision(self) -> Precision:
        """The form of the network that is judged: the quantized one or, until that is scored, the float one."""
        return "float" if self.accuracy.quantized is None else "quantized"

    @property
    def judged_accuracy(self) -> Share | None:
        """The accuracy of the form that is judged."""
        return self.accuracy.of(self.precision)

    @property
    def by_class(self) -> ByClass:
        """Each class's test samples, and those that the judged form classifies correctly."""
        return by_true_class(self.confusion.get(self.precision, []))

    @property
    def is_unbalanced(self) -> bool:
        """Whether some classes have far more test samples than others."""
        return are_unbalanced([samples for _, samples, _ in self.by_class])

    def interval(self, precision: Precision) -> Interval:
        """Return the 95% confidence interval of the float or the quantized accuracy."""
        return wilson_interval(self.accuracy.of(precision) or 0, self.interval_samples)

    def without_file(self) -> Self:
        """Return an entry with only those figures that describe the float model, and so outlast a netx file."""
        kept = self.unmeasured(self.resolution, round((self.dt_seconds or 0) * 1e9))
        kept.accuracy.float, kept.test_samples = self.accuracy.float, self.test_samples
        kept.effective_samples, kept.test_in_training = self.effective_samples, self.test_in_training
        kept.drift = self.drift
        if self.accuracy.quantized is None:
            kept.record_people(self.people or {}, self.people_by_class or {})
            kept.record_clients(self.clients_by_class or {})
        kept.confusion = {precision: pairs for precision, pairs in self.confusion.items() if precision == "float"}
        kept.record_counts("estimated", self.counts.of("estimated"), self.counts.of("estimated", graded=True))
        return kept

    def record_predictions(
        self, precision: Precision, test: Windows, predictions: Indices, fingerprints: np.ndarray | None = None
    ) -> None:
        """Record the accuracy and the confusion of the float or the quantized network, and whom it serves how well."""
        hits = test.labels == predictions
        setattr(self.accuracy, precision, int(hits.sum()) / len(hits))
        self.test_samples, self.effective_samples = len(hits), effective_samples(test, hits, fingerprints)
        self.confusion[precision] = confusion_of(test.labels, predictions)
        people = _by_name(test.people, test.labels, hits)
        self.record_people({name: PersonScore.of(counts) for name, counts in people.items()}, people)
        self.record_clients(_by_name(test.clients, test.labels, hits))

    def record_derived(self, classes: Sequence[str]) -> None:
        """Record what follows from the scores: each class's recall, the balanced scores and the intervals."""
        self.recall = {classes[label]: hits / samples for label, samples, hits in self.by_class} or None
        if confusion := self.confusion.get(self.precision):
            self.macro_f1, self.balanced_accuracy = macro_f1(confusion), balanced_accuracy(confusion)
        if self.effective_samples:
            scores = self.accuracy.model_dump(include=set(Accuracy.model_fields), exclude_none=True)
            self.intervals = {name: wilson_interval(share, self.interval_samples) for name, share in scores.items()}

    def record_people(self, scores: dict[str, PersonScore], by_class: dict[str, ByClass]) -> None:
        """Record each test person's scores, and whose are the worst."""
        self.people, self.people_by_class = scores or None, by_class or None
        self.worst_person = min(scores, key=lambda name: scores[name].accuracy, default=None)

    def record_clients(self, by_class: dict[str, ByClass]) -> None:
        """Record each client's scores on its own test samples."""
        self.clients = {name: PersonScore.of(counts) for name, counts in by_class.items()} or None
        self.clients_by_class = by_class or None

    def record_counts(self, kind: CountKind, unary: Sequence[LayerCounts], graded: Sequence[LayerCounts]) -> None:
        """Record the event counts for both forms of input, and price the unary ones."""
        self.counts = self.counts.model_copy(update={kind: list(unary) or None, f"{kind}_graded": list(graded) or None})
        self.energy = Energy(**self.counts.priced(COST_TABLES))

    def record_overflows(self, problems: Sequence[Problem], simulated: bool = True) -> None:
        """Add problems that another simulation of the same file found, if there is a file."""
        if self.fit:
            problems = [*self.fit.problems, *problems]
            self.fit = replace(self.fit, fits=not problems, problems=problems, simulated=simulated)

    def warn(self, note: str) -> None:
        """Say why a figure is missing or in doubt, both in the log and in the entry's notes."""
        self.notes.append(note)
        log.warning("Resolution %s: %s", self.resolution, note)


class TrialStep(JsonRecord):
    """The integer network's accuracy and modelled energy at one time step, by which a user can choose a step."""

    resolution: Resolution
    dt_seconds: float
    accuracy: Share
    simulated_loihi: float
    simulated_loihi_graded: float  # where an input count is one message

    @classmethod
    def of(cls, entry: ResolutionEntry) -> Self | None:
        """Take the figures from an entry, or return None if its integer network was not scored."""
        if entry.accuracy.quantized is None or not (entry.resolution and entry.dt_seconds):
            return None
        unary, graded = (
            event_energy_joules(entry.counts.of("simulated", each), LOIHI_2.costs) for each in (False, True)
        )
        return cls(
            resolution=entry.resolution,
            dt_seconds=entry.dt_seconds,
            accuracy=entry.accuracy.quantized,
            simulated_loihi=unary,
            simulated_loihi_graded=graded,
        )


class Power(JsonRecord):
    """The modelled watts of a network that answers for every window, from simulated counts, by cost table."""

    simulated_45nm: float
    simulated_loihi: float


class StreamCheck(JsonRecord):
    """The time steps that ran in Lava as one stream, and those that differ in any spike or readout voltage."""

    steps: int
    mismatches: int


class ContinuousEntry(Scored):
    """What was measured of a network that runs without resets, beside the same model with a reset for each window."""

    absent_if_none: ClassVar[tuple[str, ...]] = ("sha256", "effective_samples", "interval", "quantization_loss")
    absent_if_none += ("test_in_training", "confusion", "people_by_class", "drift")

    resolution: Resolution
    dt_seconds: float
    weight_bits: int
    test_samples: int | None
    accuracy: Share | None
    windowed_accuracy: Share | None
    people: dict[str, PersonScore] | None = None
    worst_person: str | None = None
    power_watts: Power | None
    windowed_power_watts: Power | None
    lava: StreamCheck | None
    fit: Fit
    notes: list[str]
    sha256: str | None = None
    effective_samples: float | None = None
    interval: Interval | None = None  # of `accuracy`, at 95%
    quantization_loss: float | None = None  # the float model's accuracy less `windowed_accuracy`
    test_in_training: int | None = None
    drift: list[Drift] | None = None
    confusion: Confusion | None = None
    people_by_class: dict[str, ByClass] | None = None

    @property
    def judged_accuracy(self) -> Share | None:
        """As in `ResolutionEntry`. A continuous network has only its quantized form."""
        return self.accuracy

    @property
    def by_class(self) -> ByClass:
        """As in `ResolutionEntry`."""
        return by_true_class(self.confusion or [])


class Participant(JsonRecord):
    """A client, as the results name it."""

    name: str
    resolution: Resolution
    samples: int | None  # None where a private client is counted only in a sum


class Cost(JsonRecord):
    """What training took. Operations follow from spike rates, so a private run records only the time."""

    macs: float | None = None
    additions: float | None = None
    energy_joules: float | None = None
    seconds: float | None = None


class ClientCost(Cost, Participant):
    """What one client's training took, over the rounds in which it trained."""

    rounds: int


class TrainingCost(JsonRecord):
    """What training took, in total and for each client."""

    total: Cost
    clients: list[ClientCost]


class ClientPrivacy(Participant):
    """What one client spent of its privacy budget. Only ε and δ are known of a device that was away at the end."""

    absent_if_none = ("delta", "shares", "group", "noise_share")

    epsilon: float
    noise_multiplier: float | None = None  # of DP-SGD, as are `sample_rate` and `clip_norm`
    sample_rate: float | None = None
    steps: int | None = None
    clip_norm: float | None = None
    delta: float | None = None  # only a server records it, since each device can set its own
    shares: dict[str, Share] | None = None  # of the budget's μ², by purpose
    group: int | None = None  # the clients with which it shared the noise of its answers
    noise_share: Share | None = None  # of that noise's variance, the least that it added. The rest is its peers'


class NoisedScore(JsonRecord):
    """Each class's held-out private samples that the float model gets right and wrong, counted with noise."""

    right: list[float]
    wrong: list[float]
    deviation: float  # of the noise in each count

    @property
    def samples(self) -> float:
        """The noised number of all samples."""
        return max(sum(self.right) + sum(self.wrong), 1)

    @property
    def is_telling(self) -> bool:
        """Whether the counts stand out from their noise, by three deviations of their sum. A few people's do not."""
        return self.samples > 3 * self.deviation * (2 * len(self.right)) ** 0.5

    @property
    def accuracy(self) -> Share:
        """The noised share of samples that are right."""
        return float(np.clip(sum(self.right) / self.samples, 0, 1))

    @property
    def interval(self) -> Interval:
        """The accuracy's 95% interval, for both the choice of samples and the noise."""
        return noised_interval(self.accuracy, self.samples, self.deviation * len(self.right) ** 0.5)

    @property
    def commonest(self) -> Share:
        """The commonest class's share of the samples."""
        return float(np.clip(np.add(self.right, self.wrong).max() / self.samples, 1 / len(self.right), 1))


class Rehearsal(JsonRecord):
    """The accuracy of readouts that were trained and scored on public test samples, to show what the noise costs."""

    samples: int
    commonest: Share  # the commonest class's share of them
    without_noise: Share
    with_noise: Share  # as strong, beside the signal, as in the run
    with_more_noise: Share  # a few times as strong, since the run's own task is harder
    enough_factor: float | None = None  # if the noise costs too much: by how much it must fall to cost little

    @property
    def is_telling(self) -> bool:
        """Whether enough was learned without noise to show what noise takes away."""
        return wilson_interval(self.without_noise, self.samples)[0] > self.commonest

    @property
    def costs(self) -> tuple[Share, Share]:
        """The least and the most accuracy that the noise is likely to take."""
        least = max(self.without_noise - self.with_noise, 0)
        return least, max(self.without_noise - self.with_more_noise, least)

    def lost_share(self, accuracy: Share) -> Share:
        """Return how far an accuracy has fallen, of the way from the one without noise down to guessing."""
        return (self.without_noise - accuracy) / max(self.without_noise - self.commonest, 1e-9)


class Privacy(JsonRecord):
    """The guarantee that a run gives to one training sample, or to all of one person's."""

    absent_if_none: ClassVar[tuple[str, ...]] = ("unit", "trains", "samples", "own_only")
    absent_if_none += ("people", "honest_clients", "unclear", "validation", "rehearsal")

    epsilon: float  # the largest that any client spent
    delta: float
    unit: Literal["sample", "person"] | None = None  # release 1.1.0 stored neither this nor `trains`
    private: bool  # false if the noise came from the seed
    trains: Literal["readout", "all"] | None = None
    clipping: str | None = None  # of DP-SGD
    samples: int | None = None  # or protected people, of all clients and with noise. DP-SGD has none
    people: int | None = None  # who are protected whole. Their names are public, but a server does not have them
    clients: list[ClientPrivacy]
    honest_clients: int | None = None  # whose parts make up the noise. With 1, each client adds all of it
    own_only: bool | None = None  # on a device, which knows no other client's spending or size
    notes: list[str]
    unclear: list[str] | None = None  # what the private estimates could not find above the noise
    validation: NoisedScore | None = None
    rehearsal: Rehearsal | None = None


class Environment(JsonRecord):
    """The hardware and the versions that trained a run."""

    device: str
    python: str
    fedta: str
    torch: str
    numba: str


class HeldOut(JsonRecord):
    """A number of samples that were not trained on, and how many of them each of two models gets right."""

    absent_if_none = ("earlier_tally", "fitted_tally")

    samples: int = 0
    earlier: int = 0
    fitted: int = 0
    loss_change: float = 0.0  # from the earlier model to the fitted one, summed over the samples
    # Where the classes are weighted: each one's samples, answers and right answers.
    earlier_tally: list[tuple[int, int, int]] | None = None
    fitted_tally: list[tuple[int, int, int]] | None = None

    @property
    def macro_f1s(self) -> tuple[float, float] | None:
        """The earlier and the fitted model's macro F1, if they are compared by that."""
        if self.earlier_tally and self.fitted_tally:
            return tally.macro_f1(self.earlier_tally), tally.macro_f1(self.fitted_tally)
        return None

    @property
    def gain(self) -> float:
        """How many more samples the fitted model gets right, or its gain in macro F1 times the samples."""
        if scores := self.macro_f1s:
            return (scores[1] - scores[0]) * self.samples
        return self.fitted - self.earlier

    @property
    def fitted_is_better(self) -> bool:
        """Whether the fitted model does better. Few samples often tie, and then the lower loss decides."""
        return self.gain > 0 or (self.gain == 0 and self.fitted < self.samples and self.loss_change < 0)

    def __add__(self, other: "HeldOut") -> "HeldOut":
        sums = {name: value + getattr(other, name) for name, value in self if name not in self.absent_if_none}
        for name in self.absent_if_none:
            sums[name] = tally.added([getattr(self, name), getattr(other, name)]) or None
        return HeldOut(**sums)


class Fitting(JsonRecord):
    """How a run keeps what its earlier model knew."""

    absent_classes: list[str]  # which have no new sample, and are kept
    share: float  # of the way from the earlier model to the trained one, at which the fitted model lies
    check: Literal["folds", "validation"] | None  # what the two are compared on. Folds include the validation samples
    held_out: HeldOut | None = None
    kept_earlier: bool | None = None  # None if the two were not compared


class Origin(JsonRecord):
    """The earlier run whose model a run started from."""

    absent_if_none = ("fitting", "person", "public")

    run: str  # its folder's name
    rounds: int
    private: bool  # in all runs that led to it. That guarantee is for their own training data alone
    fitting: Fitting | None = None  # release 1.1.0 kept whatever training gave
    person: str | None = None  # to whom the model is fitted, if all new training samples are one person's
    public: bool | None = None  # for a private run: it trained without privacy, and on none of this run's samples

    def fitting_note(self) -> str:
        """Say which model the run has kept, and why."""
        fitting = self.fitting
        if not fitting:
            return ""
        note = f"The fitted model is kept, without a comparison with that of {self.run}."
        held_out = fitting.held_out
        if held_out and held_out.samples:
            kept = f"The model of {self.run} is kept unchanged" if fitting.kept_earlier else "The fitted model is kept"
            counts = f"{held_out.earlier} were right before fitting, and {held_out.fitted} after"
            if scores := held_out.macro_f1s:
                counts = f"the macro F1 was {scores[0]:.2f} before fitting, and {scores[1]:.2f} after"
            note = f"{kept}. Of {held_out.samples} held-out samples, {counts}."
        if fitting.absent_classes:
            note += f" It keeps these classes, which have no new samples: {', '.join(fitting.absent_classes)}."
        return note

    def privacy_note(self) -> str:
        """Say what a private run's guarantee leaves out."""
        earlier = "spent a budget of its own" if self.private else "was not trained privately throughout"
        return f"ε covers this run's training alone, and it started from the model of {self.run}, which {earlier}"


class Compared(JsonRecord):
    """One model's test score in `fedta run --compare`. It is quantized if it has a form on the chip."""

    training: Training
    client: str | None  # the one that trained alone
    samples: int  # for training
    resolution: Resolution
    weight_bits: int | None
    accuracy: Share
    effective_samples: float
    people: dict[str, PersonScore] | None = None


class RivalScore(JsonRecord):
    """The test scores of the random forest, or of the network that it is compared with."""

    accuracy: Share
    macro_f1: Share
    balanced_accuracy: Share

    @classmethod
    def figures(cls, confusion: Confusion) -> dict[str, Any]:
        """Return the three scores by name."""
        return {
            "accuracy": accuracy(confusion),
            "macro_f1": macro_f1(confusion),
            "balanced_accuracy": balanced_accuracy(confusion),
        }


class AgainstForest(RivalScore):
    """The run's network at one resolution, on the forest's test samples."""

    resolution: Resolution
    weight_bits: int | None
    margin: Share  # half the width of the 95% interval of its lead over the forest, in the forest's `measure`


class Forest(RivalScore):
    """The random forest of `fedta run --compare`, which is trained on all clients' data pooled."""

    features: Literal["signals", "frames"]  # whether they are of the raw signals, or of the network's input
    samples: int  # for training
    confusion: Confusion
    measure: Literal["accuracy", "macro_f1"]  # by which it is compared; macro F1 if the classes are unbalanced
    networks: list[AgainstForest]


class CCheck(JsonRecord):
    """What a C export and Python agreed on. An export that differs in anything is not written."""

    compiler: str
    recordings: int
    answers: int
    steps: int  # of the network
    spikes: int
    silent_layers: list[int]  # which never fired, so that the layer after them is hardly checked


class CEntry(JsonRecord):
    """A C export. Work is for each second of input, and None if the network has no time step."""

    resolution: Resolution | None  # a netx file outside a run has none
    continuous: bool
    folder: str  # its name
    name: str  # with which its identifiers begin
    options: list[str]  # of the command that writes it again
    rate_hz: float | None
    columns: list[str]  # of signals, in the order of a row
    table_bytes: int
    state_bytes: int
    flash_bytes: int  # the tables and the code
    ram_bytes: int  # the state and the stack
    neuron_updates_per_second: float | None
    synaptic_operations_per_second: float | None
    instructions_per_second: float | None  # of a Cortex-M4
    estimated: list[str]  # the names of those figures that are estimates
    input: Literal["test", "synthetic"]  # on which it was checked, and its work counted
    test_recordings: int | None  # of which a long check takes only some
    check: CCheck | None
    unchecked: str | None  # why there is no check
    sha256: str  # of the files in src/
    network_sha256: str  # of the netx file that it was made from


class BudgetUse(JsonRecord):
    """The budget that [export] states, and the most that any of the run's netx files takes."""

    energy_joules: float | None
    size_bytes: int | None
    most_joules: float | None  # modelled, for a mean test sample
    most_bytes: int | None
    met: bool | None  # None while a figure is missing


class Verdict(JsonRecord):
    """Whether a run's files are ready for a device. Each of the reasons against it says what to do."""

    ready: bool
    status: Literal["ready", "unproven", "failed"]  # "unproven" means too little evidence
    summary: str
    reasons: list[str]


class Results(JsonRecord):
    """The whole of a run's results.json."""

    absent_if_none: ClassVar[tuple[str, ...]] = ("other_resolutions", "trial_steps", "continuous", "started_from")
    absent_if_none += ("verdict", "comparison", "forest", "training_people", "secure_aggregation", "role")
    absent_if_none += ("c_exports", "budget")

    format: int = FORMAT
    verdict: Verdict | None = None  # release 1.0.0 stored none
    budget: BudgetUse | None = None
    train_seconds: float | None
    classes: list[str]
    resolutions: list[ResolutionEntry]  # the clients' and the server's
    privacy: Privacy | None
    secure_aggregation: bool | None = None  # releases up to 1.1.0 had none, and did not store this
    role: Literal["server", "device"] | None = None  # of this folder, in a federation across machines
    training_cost: TrainingCost | None
    rounds: list[Annotated[RoundRecord, PlainSerializer(RoundRecord.as_json)]]
    environment: Environment
    other_resolutions: list[ResolutionEntry] | None = None  # those that were exported later
    trial_steps: list[TrialStep] | None = None  # further time steps that were scored, and have no file
    continuous: list[ContinuousEntry] | None = None
    c_exports: list[CEntry] | None = None
    started_from: Origin | None = None
    comparison: list[Compared] | None = None
    forest: Forest | None = None
    training_people: list[str] | None = None  # with those of the runs that this one started from

    @property
    def entries(self) -> list[ResolutionEntry]:
        """Return the entries of all resolutions, from the finest to the coarsest."""
        return _ascending([*self.resolutions, *(self.other_resolutions or ())])

    @property
    def scored_steps(self) -> list[TrialStep]:
        """Return the figures of every time step that was exported or tried, from the finest to the coarsest."""
        steps = [*(self.trial_steps or ()), *filter(None, map(TrialStep.of, self.entries))]
        return sorted({step.resolution: step for step in steps}.values(), key=lambda step: step.resolution)

    def record_origin(self, origin: Origin | None, earlier_people: Collection[str] = ()) -> None:
        """Note the run that this one started from, if any, and add the people whom that run trained on.

        `training_people` must name this run's own. If that is one person, the model is fitted to that person.
        """
        self.started_from, own = origin, self.training_people or []
        self.training_people = sorted({*own, *earlier_people}, key=natural_order) or None
        if origin and len(own) == 1:
            (origin.person,) = own
        if origin and self.privacy and not origin.public:
            self.privacy.notes.append(origin.privacy_note())

    def entry_at(self, resolution: float) -> ResolutionEntry | None:
        """Return the entry of this resolution, if there is one."""
        return next((entry for entry in self.entries if entry.resolution == resolution), None)

    def put(self, entry: ResolutionEntry) -> None:
        """Replace the entry of the same resolution, or add this one to `other_resolutions`."""

        def replaced_in(entries: list[ResolutionEntry]) -> list[ResolutionEntry]:
            return _ascending([entry, *(old for old in entries if old.resolution != entry.resolution)])

        if any(old.resolution == entry.resolution for old in self.resolutions):
            self.resolutions = replaced_in(self.resolutions)
        else:
            self.other_resolutions = replaced_in(self.other_resolutions or [])

    def put_continuous(self, entry: ContinuousEntry) -> None:
        """Add a continuous network's entry, in place of any of the same resolution."""
        self.drop_continuous(entry.resolution)
        self.continuous = sorted([entry, *(self.continuous or ())], key=lambda each: each.resolution)

    def drop_continuous(self, resolution: float) -> None:
        """Remove the entry of this resolution's continuous network, if there is one."""
        self.continuous = [old for old in self.continuous or () if old.resolution != resolution] or None

    def put_c(self, entry: CEntry) -> None:
        """Add a C export's entry, in place of any of the same resolution."""
        others = [old for old in self.c_exports or () if old.resolution != entry.resolution]
        self.c_exports = sorted([entry, *others], key=lambda each: each.resolution or 0)

    def netx_hash(self, resolution: float | None, continuous: bool) -> str | None:
        """Return the hash of the netx file that is on record at this resolution, if there is one."""
        entries: Sequence[ResolutionEntry | ContinuousEntry] = (self.continuous or []) if continuous else self.entries
        return next((entry.sha256 for entry in entries if entry.resolution == resolution), None)

    def is_outdated(self, entry: CEntry) -> bool:
        """Tell whether a later export has replaced the netx file that a C export was made from."""
        return self.netx_hash(entry.resolution, entry.continuous) != entry.network_sha256

    def check_agreement(self) -> None:
        """Raise `RunError` if Lava disagreed with our simulator on any exported file."""
        checks = [(str(entry.resolution), entry.lava) for entry in self.entries]
        streams = [(f"{entry.resolution} (continuous)", entry.lava) for entry in self.continuous or ()]
        if differing := [where for where, lava in checks + streams if lava and lava.mismatches]:
            where = ", ".join(differing)
            raise RunError(f"Lava disagrees with our simulator at resolution {where}. Do not use that file.")


def _ascending(entries: list[ResolutionEntry]) -> list[ResolutionEntry]:
    return sorted(entries, key=lambda entry: entry.resolution or 0)
