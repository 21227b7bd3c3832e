"""Dividing the training samples: a validation split, and a shard for each client."""

import logging
from collections.abc import Sequence

import numpy as np

from fedta.config import Config
from fedta.data.dataset import Dataset
from fedta.data.holdout import hold_out_people, hold_out_samples, hold_out_windows, most_typical
from fedta.data.people import NO_PEOPLE, check_known, names_of, people_to_validate, person_draws, taking_part
from fedta.data.shards import MIN_SHARD, balanced_shards, dirichlet_shards, hashed_shards, own_draws
from fedta.data.spelling import caseless, respelled
from fedta.data.windows import Windows
from fedta.readers.notes import listed
from fedta.support.seeds import generator
from fedta.training.balance import has_rare_class
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

DRAWS = 30  # of people to validate on, if a class is rare: a few people often have none of it, or most
NAMED_TWICE = "federation.people names a person twice, in upper and in lower case"


def validation_split(dataset: Dataset, config: Config, client: int | None = None) -> tuple[Windows, Windows]:
    """Return the samples to train on, and those for validation, which may be none.

    Whole people are held out where there are enough, and windows never overlap across the split. Nothing is held out
    of data that have their own validation set. A private sample is held out by a hash of its frames, at the
    time step of this `client`, and a protected person by a hash of the name.
    """
    train, share = dataset.train, config.validation
    if config.unit == "person" and train is not None:  # which may be empty
        # Data without names are one person's, who is known by the name of the client.
        names = [config.client_name(client or 0)] * len(train) if train.people is None else train.people.tolist()
        held = person_draws(names, "validation", config.seed) < share
        return train.select(~held), train.select(held)
    train = dataset.split("train")
    if dataset.validation:
        return train, dataset.validation
    if config.isolates_samples:
        held = np.zeros(len(train), bool)
        if share:
            dt_ns = config.data.dt if client is None else config.step_ns(config.client_resolutions[client])
            fingerprints = train.fingerprints(dt_ns, config.data.duration)
            held = own_draws(fingerprints, generator(config.seed, "validation")) < share
        return train.select(~held), train.select(held)
    names = names_of(train.people)
    clients = respelled(config.federation.people or (), names)
    rng = generator(config.seed, "validation people")
    people = people_to_validate(names, share, rng, clients)
    if people and _validates_on_people(dataset, config):
        if config.data.validation_from == "auto" and has_rare_class(np.bincount(train.labels).tolist()):
            others = [people_to_validate(names, share, rng, clients) for _ in range(DRAWS)]
            people = most_typical([people, *others], train)
        return hold_out_people(train, people)
    hold_out = hold_out_windows if train.window_ns else hold_out_samples
    return hold_out(train, share, generator(config.seed, "validation"))


def _validates_on_people(dataset: Dataset, config: Config) -> bool:
    """Frames often share their speakers with x_test. Validation on new people would then not foretell the test."""
    if not dataset.split("train").step_ns or config.federation.split == "person" or config.data.test_people:
        return True
    return dataset.test_people_are_new and config.data.validation_from == "auto"


def with_found_clients(config: Config, dataset: Dataset) -> Config:
    """Return the config with what the data say of its clients: who they are, and which have only test data."""
    config, train = config.model_copy(deep=True), dataset.split("train")
    for client in config.clients:
        if client.name in dataset.clients and not dataset.clients[client.name].train:
            client.test_only = True
    federation = config.federation
    if federation.split == "person" and not names_of(train.people):
        raise InputError(f'federation.split = "person" needs people, and {dataset.name} names none. {NO_PEOPLE}')
    if config.unit == "person":
        _check_people(dataset)
    if federation.split == "person" and config.unit == "person":  # no number of samples may decide who is a client
        check_known("federation.people", federation.people or (), taking_part(dataset), "the training split")
        federation.people = federation.people or list({caseless(name): name for name in taking_part(dataset)}.values())
    elif federation.split == "person":
        check_known("federation.people", federation.people or (), names_of(train.people), "the training split")
        kept = train if config.isolates_samples else validation_split(dataset, config)[0]
        names, sizes = np.unique(np.asarray(kept.people), return_counts=True)
        if few := names[sizes < MIN_SHARD].tolist():
            log.warning("These people have one training sample, which is too few for a client: %s", listed(few))
        federation.people = federation.people or names_of(names[sizes >= MIN_SHARD])
        if not federation.people:
            raise InputError(f"nobody in {dataset.name} has the {MIN_SHARD} training samples that a client needs")
    if not config.training_clients:
        raise InputError(f"federation.only_client must name a client that trains, of {len(config.client_resolutions)}")
    return config


def with_found_unit(config: Config, dataset: Dataset) -> Config:
    """Return the config with the person as its unit, if that is open and each of the [[clients]] is another person."""
    if config.trains != "readout" or not config.privacy or config.privacy.unit or not dataset.clients:
        return config
    named = [taking_part(own) for own in dataset.clients.values() if own.train]
    if all(len(names) == 1 for names in named) and len({caseless(names[0]) for names in named}) == len(named):
        return config.changed("privacy", unit="person")
    return config


def _check_people(dataset: Dataset) -> None:
    """Refuse data in which a sample's person is unknown, or in which a person would answer for two clients."""
    needs, seen = 'privacy.unit = "person" needs', dict[str, str]()
    for client, own in (dataset.clients or {dataset.name: dataset}).items():
        people = own.train.people if own.train else np.zeros(0, str)
        if dataset.clients and people is None and not own.trainees:  # it is one person's
            continue
        if people is None or (people == "").any():
            raise InputError(f"{needs} each training sample's person, which {client} does not name. {NO_PEOPLE}")
        for person in taking_part(own) if own.train else ():
            if seen.setdefault(caseless(person), client) != client:
                raise InputError(
                    f"{needs} all of a person's data on one client, and {person} is in {seen[caseless(person)]} and "
                    f'{client}. Join their data, or set privacy.unit = "sample".'
                )


def client_numbers(train: Windows, config: Config) -> Indices:
    """Divide the samples of one data set among the clients, and return each sample's client, or -1 if it has none."""
    federation, clients, rng = config.federation, len(config.client_resolutions), generator(config.seed, "shards")
    sizes = federation.shard_sizes or [1.0] * clients
    if config.unit == "person":
        return _of_protected_people(np.asarray(train.people).tolist(), sizes, config)
    if federation.people and train.people is not None:
        return _by_person(train.people, federation.people)
    if config.isolates_samples:
        return _private(train, sizes, config)
    if len(train) < MIN_SHARD * clients:
        raise InputError(
            f"{len(train)} training samples are too few for {clients} clients: each needs at least {MIN_SHARD}"
        )
    if federation.dirichlet is None:
        return balanced_shards(train.labels, sizes, rng)
    return dirichlet_shards(train.labels, sizes, federation.dirichlet, rng)


def _of_protected_people(people: Sequence[str], sizes: Sequence[float], config: Config) -> Indices:
    """Give each person's samples to one client, by that person's name alone. A client may be left without any."""
    if not (clients := config.federation.people):
        return np.searchsorted(np.cumsum(sizes)[:-1] / sum(sizes), person_draws(people, "shards", config.seed))
    numbers = {caseless(name): number for number, name in enumerate(clients)}
    if len(numbers) < len(clients):
        raise InputError(NAMED_TWICE)
    return np.array([numbers.get(caseless(name), -1) for name in people])


def _by_person(people: np.ndarray, clients: Sequence[str]) -> Indices:
    names, owners = respelled(clients, names_of(people)), np.full(len(people), -1)
    if len(set(names)) < len(names):
        raise InputError(NAMED_TWICE)
    for number, name in enumerate(names):
        owners[people == name] = number
    if few := [name for name in names if np.count_nonzero(people == name) < MIN_SHARD]:
        raise InputError(f"federation.people names {listed(few)}, and a client needs {MIN_SHARD} training samples")
    return owners


def _private(train: Windows, sizes: Sequence[float], config: Config) -> Indices:
    if len(sizes) == 1:
        return np.zeros(len(train), np.int64)
    fingerprints = train.fingerprints(config.step_ns(min(config.client_resolutions)), config.data.duration)
    owners = hashed_shards(train.labels, fingerprints, sizes, config.federation.dirichlet, config.seed)
    if np.bincount(owners, minlength=len(sizes)).min() < MIN_SHARD:
        raise InputError(
            f"{len(train)} private training samples leave one of the {len(sizes)} clients with fewer than {MIN_SHARD}. "
            "Use fewer clients, or more even shards."
        )
    return owners
