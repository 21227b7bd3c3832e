"""Planning a run for the energy and the size in [export]: its bits and its activity penalty, or a refusal."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import ceil

import torch

from fedta.config import Config
from fedta.config.recipes import PENALTY_PER_SPARSITY
from fedta.config.specs import chip_budget, privacy_of, server_spec
from fedta.federation.chip_budget import Cost
from fedta.federation.local import LocalFederation
from fedta.federation.rounds import Federation
from fedta.model.activity import as_activity, blank_activity
from fedta.neurons.base import State
from fedta.runs.model import Model
from fedta.stages.clients import make_clients
from fedta.stages.prepare import Prepared
from fedta.support.threads import one_torch_thread
from fedta.support.units import format_energy, format_size, rounded_up
from fedta_hardware import InputError
from fedta_hardware.fit import check_fit
from fedta_hardware.placement import place

log = logging.getLogger(__name__)

FEWEST_BITS = 4  # below which pruning saves memory instead
LEAST_CUT = 0.1  # of the energy, from which an activity penalty helps the pruning
NARROW = 0.5  # the share of a budget beyond which the neurons' updates leave little for the synapses

Reach = Callable[[Model], Federation[Model]]  # returns a federation whose clients can measure this model


def planned_locally(first: Model, stated: Config, prepared: Prepared, device: torch.device) -> Model:
    """Do as `planned`, with the clients in this process."""

    def reach(model: Model) -> Federation[Model]:
        clients = make_clients(model, prepared.shards, None, device)
        return LocalFederation[Model](server_spec(model.config), clients, {}, model.config.training.batch_size)

    return planned(first, stated, reach)


@one_torch_thread()
def planned(first: Model, stated: Config, reach: Reach) -> Model:
    """Return the first model with the settings that suit its budget. Those that the user has `stated` stay.

    Raise `InputError` if no network of its shape can meet the budget.
    """
    export = first.config.export
    if export.size:
        first = _with_bits(first, stated)
    if export.energy and privacy_of(first.config).secret:
        _check_private_energy(first)
    elif export.energy and (measured := reach(first).activities(first)):
        first = _with_penalty(first, stated, measured)
    return first


def plan_sentence(config: Config) -> str | None:
    """Say how a planned run will meet its budget, or return None if no budget steers it."""
    if not (budget := server_spec(config).budget):
        return None
    limits = [format_energy(budget.joules) + " a sample"] if budget.joules else []
    limits += [format_size(budget.synapse_bytes) + " of synapses"] if budget.synapse_bytes else []
    penalty = config.training.activity_penalty
    means = f"{budget.weight_bits}-bit weights" + (f" and an activity penalty of {penalty:g}" if penalty else "")
    return f"To stay within {' and '.join(limits)}, the run takes {means}, and prunes as far as it must."


def _with_bits(first: Model, stated: Config) -> Model:
    """Give the model the most bits at which it fits the size without pruning, or else `FEWEST_BITS`."""
    config, most = first.config, first.config.export.weight_bits
    is_fixed = config.trains == "readout"
    chooses = not is_fixed and "weight_bits" not in stated.export.model_fields_set
    for bits in range(most, FEWEST_BITS - 1, -1) if chooses else [most]:
        model = first if bits == most else _at_bits(first, bits, stated.training.quantization_aware)
        cost = Cost(model, budget := chip_budget(model.config), budget.steps_ns[0])
        if cost.excess[1] <= 0:
            return model
    assert budget.synapse_bytes
    if is_fixed:
        size = check_fit(cost.network, place(cost.network, budget.chip), budget.chip).synapse_bytes
        if size > budget.synapse_bytes:
            hint = 'Raise it or lower export.weight_bits, or set privacy.trains = "all", which can prune'
            raise _refusal("size", format_size, budget.synapse_bytes, size, "with its fixed layers", hint)
    elif cost.excess[1] > cost.most_saved[1]:
        least = cost.synapse_bytes - cost.most_saved[1] * budget.synapse_bytes
        hint = "Raise it, narrow model.hidden" + (" or model.conv" if config.model.conv else "")
        how = f"at {bits} bits, with one weight for each hidden neuron"
        raise _refusal(
            "size", format_size, budget.synapse_bytes, ceil(least), how, f"{hint}, or lower export.weight_bits"
        )
    return model


def _at_bits(first: Model, bits: int, quantization_aware: bool | None) -> Model:
    config = first.config.changed("export", weight_bits=bits).changed("training", quantization_aware=quantization_aware)
    return replace(first, config=config.changed("training", quantization_aware=config.quantization_aware))


def _with_penalty(first: Model, stated: Config, measured: Mapping[int, State]) -> Model:
    """Give the model the activity penalty of a `training.sparsity` that would save as much of the synapses' energy."""
    budget, dt_ns = chip_budget(first.config), min(measured)
    cost = Cost(first, budget, dt_ns, measured[dt_ns])
    assert budget.joules and cost.activity
    # Training may silence every neuron, but it cannot change the input or the updates.
    spikes = cost.activity.spikes
    silent = Cost(first, budget, dt_ns, measured[dt_ns] | _silenced(measured[dt_ns], range(1, len(spikes) - 1)))
    least = (1 + silent.excess[0] - silent.most_saved[0]) * budget.joules
    _check_energy(first, least, f"with one weight for each hidden neuron and a margin of {cost.margin:.0%}")
    if least > NARROW * budget.joules:
        log.warning(
            "Any network of this shape takes %s of the %s in export.energy, which leaves little for its synapses. %s.",
            *(format_energy(rounded_up(least)), format_energy(budget.joules), _energy_hint(first.config)),
        )
    wanted = cost.excess[0] * budget.joules
    cut = wanted / (wanted + budget.joules - least) if wanted > 0 else 0
    if cut < LEAST_CUT or "activity_penalty" in stated.training.model_fields_set:
        return first
    penalty = max(round(PENALTY_PER_SPARSITY * float(cut), 3), first.config.training.activity_penalty)
    return replace(first, config=first.config.changed("training", activity_penalty=penalty))


def _silenced(measured: State, layers: Iterable[int]) -> State:
    return {f"events {index}": torch.zeros_like(measured[f"events {index}"]) for index in layers}


def _check_private_energy(first: Model) -> None:
    """Check what the neurons' updates take, which is all that is known without a look at the samples."""
    budget, config = chip_budget(first.config), first.config
    dt_ns = budget.steps_ns[0]
    idle = replace(as_activity(blank_activity(first.spec)), steps=ceil(first.sample_ns / dt_ns))
    _check_energy(first, Cost(first, budget, dt_ns).joules_of(idle), "without any event")
    hint = "Its fixed layers cannot be pruned" if config.trains == "readout" else "training.sparsity lowers it"
    log.warning(
        "A private run does not count its samples' events, so export.energy steers nothing, and only the verdict "
        "holds the exports to it. %s.",
        hint,
    )


def _check_energy(first: Model, least: float, how: str) -> None:
    config = first.config
    assert config.export.energy
    if least > config.export.energy:
        where = f"at resolution {config.resolutions[0]}, {how}"
        hint = f"Raise it. {_energy_hint(config)}"
        raise _refusal("energy", format_energy, config.export.energy, least, where, hint)


def _energy_hint(config: Config) -> str:
    levers = "A longer time step" if config.trains == "readout" else "A narrower model.hidden or a longer time step"
    return f"{levers} takes less, as each neuron is updated at every step"


def _refusal(key: str, written: Callable[[float], str], most: float, least: float, how: str, hint: str) -> InputError:
    return InputError(
        f"export.{key} is {written(most)}, and a network of this shape takes at least {written(rounded_up(least))} "
        f"({how}). {hint}."
    )
