"""Choosing the people who are the test set, the validation set and the clients."""

import logging
from collections.abc import Collection, Sequence

import numpy as np

from fedta.data import Reading
from fedta.data.dataset import Dataset
from fedta.data.holdout import TEST_SHARE, by_hash
from fedta.data.spelling import caseless, natural_order
from fedta.readers.notes import listed
from fedta_hardware import InputError
from fedta_sim.frames import Indices

log = logging.getLogger(__name__)

NO_PEOPLE = (
    "Name each recording's person with {person} in data.files or with data.person_column, or give frames a "
    "person_train array."
)


def names_of(people: np.ndarray | None) -> list[str]:
    """Return the distinct names among the samples' people, in order."""
    return [] if people is None else sorted(filter(None, np.unique(people).tolist()), key=natural_order)


def people_of(dataset: Dataset) -> list[str]:
    """Return the people of the training split, and then those of the test split."""
    return [name for split in (dataset.train, dataset.test) if split for name in names_of(split.people)]


def taking_part(dataset: Dataset) -> list[str]:
    """Return the people of the training split, with those whose files give no sample. These names are public."""
    named = names_of(dataset.train.people) if dataset.train else []
    return sorted({*dataset.trainees, *named}, key=natural_order)


def person_numbers(people: np.ndarray | None, samples: int) -> Indices:
    """Return a number for each sample's person. Names that differ only in case are one person, and so are no names."""
    if people is None:
        return np.zeros(samples, np.int64)
    names, places = np.unique(people, return_inverse=True)
    return np.unique([caseless(name) for name in names.tolist()], return_inverse=True)[1][places]


def person_draws(people: Sequence[str], purpose: str, seed: int) -> np.ndarray:
    """Return a number from 0 to 1 for each of these names, which depends on no other name and on no sample."""
    draws = {name: int.from_bytes(by_hash(f"{purpose} {seed} {caseless(name)}")[:6]) / 2**48 for name in set(people)}
    return np.array([draws[name] for name in people])


def split_by_people(
    name: str, people: Sequence[str], given: Sequence[str], reading: Reading
) -> tuple[list[str], tuple[str, ...]]:
    """Return the split of each recording or sample, and the people who are the test set.

    `people` has each one's person, or "", and `given` the split in which it came. The split "" is not used at all.
    """
    stated, rows, has_test = reading.selection.test_people or (), list(zip(people, given, strict=True)), "test" in given
    eligible = {person for person, split in rows if person and (split != "validation" or person in stated)}
    tested = _people_to_test(name, sorted(eligible, key=natural_order), has_test, reading)
    if tested:  # Another person's data in the given test split must be neither trained on nor scored.
        return ["test" if person in tested else "" if split == "test" else split for person, split in rows], tested
    if reading.role == "tester":
        return ["test" if split == "test" or not has_test else "" for split in given], ()
    return list(given), ()


def _people_to_test(name: str, known: list[str], has_test: bool, reading: Reading) -> tuple[str, ...]:
    """Return those of the data's people who are the test set: the stated ones, or a fifth if it has no other."""
    stated = reading.selection.test_people or ()
    found = tuple(person for person in stated if person in known)
    if reading.role == "run":
        check_known("data.test_people", stated, known, name)
    others = [person for person in known if person not in found]
    if found and others and reading.role == "scoring":
        hint = "give their folder, or simulate with --person"
        log.info("%s: only the test people are used. For one of %s, %s.", name, listed(others), hint)
    if found or has_test or not known or is_all_private(reading):
        return found
    if reading.role == "tester":
        return tuple(known)
    if stated and reading.role == "scoring":
        log.warning("%s holds none of the test people, so all of it is used, even what was trained on.", name)
        return tuple(known)
    count = min(max(1, round(TEST_SHARE * len(known))), len(known) - 1)
    if fifth := sorted(sorted(known, key=by_hash)[:count], key=natural_order):
        message = f"{name} has no test split, so these of its {len(known)} people are held out: {listed(fifth)}"
        log.warning("%s", message, extra={"kind": message})
    return tuple(fifth)


def is_all_private(reading: Reading) -> bool:
    """Tell whether the data are private but for a stated test set, so that none may be cut from them."""
    return reading.private and reading.role in ("run", "client")


def people_to_validate(
    people: Sequence[str], share: float, rng: np.random.Generator, clients: Collection[str] = ()
) -> list[str]:
    """Return `share` of the people, or nobody if that is less than one. None of them is among the `clients`."""
    count = min(round(share * len(people)), len(people) - 1) if share * len(people) >= 1 - 1e-9 else 0
    return [people[n] for n in rng.permutation(len(people)) if people[n] not in clients][:count]


def check_known(key: str, stated: Sequence[str], people: Sequence[str], where: str) -> None:
    """Refuse the setting `key` if it names a person whom the data lack."""
    known = set(map(caseless, people))
    if unknown := [person for person in stated if caseless(person) not in known]:
        hint = f"Its people are {listed(list(people))}." if people else NO_PEOPLE
        raise InputError(f"{key} names {listed(unknown)}, and {where} has no such person. {hint}")
