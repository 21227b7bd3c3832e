"""Turning a config into the small frozen specs that the parts below take. They never see a `Config`.

All but `privacy_of` want a config whose defaults are filled in, as `Config.for_duration` returns it.
"""

from dataclasses import fields, replace
from typing import Any, TypeVar, cast

from fedta.config.schema import Config
from fedta.data.augment import AugmentSpec
from fedta.federation.aggregators import make_aggregator
from fedta.federation.chip_budget import ChipBudget
from fedta.federation.client import ClientSpec
from fedta.federation.server import ServerSpec
from fedta.model.spec import ConvSpec, InputLimits, NetworkSpec, QuantizationSpec
from fedta.neurons import neuron_class
from fedta.neurons.base import NeuronConfig
from fedta.privacy.crowd import Units
from fedta.privacy.policy import DpSgd, Policy, PrivateReadout
from fedta.training.optimizer import OptimizerSpec
from fedta.training.trainer import TrainingSpec

Spec = TypeVar("Spec")
LEAST_ROW = 64  # channels, from which neighbours are alike enough to stand in for each other
SWAPPED_WAVES = 0.8  # of the samples, where single pulses are labelled and some kinds are rare
SKEWED = 0.25  # the `class_skew` from which a readout that is fitted in closed form tends to beat the averaged one


def network_spec(config: Config, shape: tuple[int, ...], classes: int) -> NetworkSpec:
    """Return the spec of the config's network, for frames of this shape and this many classes."""
    limits, limits_dt = config.model.input_limits, config.model.input_limits_dt
    conv: list[ConvSpec] = []
    for block in config.model.conv:
        geometry = block.geometry(conv[-1].geometry.shape if conv else shape)
        conv.append(ConvSpec(geometry, "pool" if block.pool else block.filters or "learned"))
    is_row = len(shape) == 1 and shape[0] >= LEAST_ROW
    return _spec(
        NetworkSpec,
        config.model,
        shape=shape,
        classes=classes,
        dt_ns=config.data.dt,
        conv=tuple(conv),
        hidden=tuple(config.model.hidden),
        neuron=neuron_class(config.model.neuron),
        neuron_config=cast(NeuronConfig, config),
        spiking=config.spiking,
        adaptation=config.adaptation,
        max_delay_ns=config.model.max_delay,
        input_delay_ns=config.model.input_delay or 0,
        receptive_field=config.model.receptive_field if is_row else 1.0,
        channel_delay_ns=config.model.channel_delay if is_row else 0,
        graded=config.encoder.graded,
        input_rms=config.model.input_rms or 1.0,
        input_mean=config.model.input_mean or 0.0,
        input_limits=InputLimits(limits[0], limits[1], limits_dt or config.data.dt) if limits else None,
        for_streams=bool(config.data.window) and not config.privacy,
        ordered=config.data.source != "signals",
    )


def training_spec(config: Config, class_weights: tuple[float, ...] = ()) -> TrainingSpec:
    """Return the spec of a training step. The model has the `class_weights`, as it knows the classes' order."""
    export = config.export
    return _spec(
        TrainingSpec,
        config.training,
        optimizer=_spec(OptimizerSpec, config.training),
        augment=_spec(AugmentSpec, config.augment, encoder=config.encoder, swap_waves=_swapped_waves(config)),
        freeze_statistics=bool(config.training.freeze_statistics),
        class_weights=class_weights,
        label_smoothing=config.training.label_smoothing,
        keeps_zeros=bool(config.training.sparsity or _pruning_budget(config)),
        quantization=QuantizationSpec(export.weight_bits, export.input_peak) if config.quantization_aware else None,
    )


def _swapped_waves(config: Config) -> float:
    if not config.encoder.waves:
        return 0.0
    if config.augment.swap_waves is not None:
        return config.augment.swap_waves
    return SWAPPED_WAVES if config.data.before is not None and config.training.class_weights else 0.0


def client_spec(config: Config) -> ClientSpec:
    """Return the spec of a client's schedule."""
    return _spec(
        ClientSpec,
        config.federation,
        seed=config.seed,
        coarser_views=config.coarser_views,
        align_statistics=_aligns(config),
        # Later layers' gaps do harm if they date from other clients' rounds, or come from a few clients' rare classes.
        align_every_layer=config.federation.participation == 1 and not config.training.class_weights,
    )


def server_spec(config: Config) -> ServerSpec:
    """Return the spec of the server's rounds."""
    federation = config.federation
    refits = config.corrects_for_clients and config.readout == "rate" and not config.quantization_aware
    return _spec(
        ServerSpec,
        federation,
        seed=config.seed,
        aggregator=make_aggregator(federation.aggregator),
        remeasure=federation.remeasure and not config.training.freeze_statistics,
        sparsity=config.training.sparsity,
        budget=_pruning_budget(config),
        align_statistics=_aligns(config),
        freeze_statistics=bool(config.training.freeze_statistics),
        refit_from_skew={True: 0.0, False: None, None: SKEWED if refits else None}[federation.refit_readout],
        secure_aggregation=config.secure_aggregation,
        inquiry=privacy_of(config).inquiry,
    )


def chip_budget(config: Config) -> ChipBudget:
    """Return the budget that [export] states, which may have neither limit."""
    export, steps_ns = config.export, tuple(map(config.step_ns, config.resolutions))
    return ChipBudget(export.energy, export.size, export.weight_bits, steps_ns, config.chip.limits())


def _pruning_budget(config: Config) -> ChipBudget | None:
    """Return the part of the budget that steers training. Private clients count no events, and fixed layers stay."""
    budget = replace(chip_budget(config), joules=None) if config.privacy else chip_budget(config)
    return budget if (budget.joules or budget.synapse_bytes) and config.trains != "readout" else None


def _aligns(config: Config) -> bool:
    return bool(config.federation.align_statistics and not config.training.freeze_statistics)


def privacy_of(config: Config) -> Policy:
    """Return the run's privacy policy, which is a plain one if the config has no [privacy]."""
    if config.privacy is None:
        return Policy()
    common: dict[str, Any] = {
        "unit": config.unit,
        "seed": config.seed,
        "rounds": config.federation.rounds,
        "validates": config.validation > 0,
    }
    common |= {"unclear": tuple(config.privacy.unclear or ())}
    if config.trains == "readout":
        return _spec(PrivateReadout, config.privacy, units=units_of(config), **common)
    return _spec(
        DpSgd,
        config.privacy,
        clipping=config.clipping,
        surrogate_height=config.model.surrogate_height,
        batch_size=config.training.batch_size,
        local_epochs=config.federation.local_epochs,
        **common,
    )


def units_of(config: Config) -> Units:
    """Return what adds one vector to a private run's answers."""
    if config.unit != "person":
        return "samples"
    return "clients" if config.federation.split == "person" else "people"


def _spec(kind: type[Spec], section: object, **given: Any) -> Spec:
    """Build a spec. A field that is not given takes the setting of its name in `section`."""
    values = {field.name: getattr(section, field.name) for field in fields(cast(Any, kind)) if field.name not in given}
    if unset := [name for name, value in values.items() if value is None]:
        raise ValueError(f"{', '.join(unset)} must be filled in first, by Config.for_duration")
    return kind(**values, **given)
