"""Which files of a folder are recordings, and of which split and class."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from fedta.data.joined import natural_order
from fedta_hardware import InputError

log = logging.getLogger(__name__)

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin", "icon\r"}
TEST_SHARE = 0.2


class Found(NamedTuple):
    path: Path
    split: str | None  # None where it is still to be chosen
    label: str | None
    within: tuple[str, ...] = ()  # the folders between its class and it

    @property
    def key(self) -> str:
        """Its place in a split that is cut stays the same when it is saved in another format."""
        return "/".join([*self.within, self.path.stem])


def find_recordings(root: Path, suffixes: Collection[str]) -> list[Found]:
    """In an order that does not depend on the file system. Text files count only where there is nothing else."""
    if root.is_file():
        return [Found(root, "test", None)]
    if not root.is_dir():
        raise InputError(f"{root} does not exist")
    files = sorted(_files(root), key=lambda path: [natural_order(part) for part in path.relative_to(root).parts])
    usable = [path for path in files if path.suffix.lower() in suffixes] or [
        p for p in files if p.suffix.lower() == ".txt"
    ]
    places = {path: path.relative_to(root).parts[:-1] for path in usable}
    if any(len(place) > 1 and place[0].lower() in SPLITS for place in places.values()):
        found = [
            Found(path, SPLITS[place[0].lower()], place[1], place[2:])
            for path, place in places.items()
            if len(place) > 1 and place[0].lower() in SPLITS
        ]
    else:
        split = "test" if SPLITS.get(root.resolve().name.lower()) == "test" else None
        found = [Found(path, split, place[0], place[1:]) for path, place in places.items() if place]
        found = found or [Found(path, "test", None) for path in usable]
    if not found:
        raise InputError(
            f"{root} holds no recordings. They go in train/CLASS/ and test/CLASS/, as {', '.join(suffixes)}."
        )
    if passed := sorted(set(files) - {own.path for own in found}):
        log.warning(
            "%s: %d files are no recordings of a class, such as %s", root, len(passed), passed[0].relative_to(root)
        )
    _warn_of_parts(root, found)
    return _with_one_spelling(found)


def cut_test(names: Sequence[str], labels: Sequence[str | None], where: object) -> list[str]:
    """A split for each. It follows from the names alone, so every command and every seed finds the same."""
    members, splits = defaultdict(list), ["train"] * len(names)
    for index, label in enumerate(labels):
        members[label].append(index)
    for group in members.values():
        group.sort(key=lambda index: sha256(names[index].encode(errors="replace")).digest())
        for index in group[: min(max(1, round(TEST_SHARE * len(group))), len(group) - 1)]:
            splits[index] = "test"
    log.warning(
        "%s has no test split, so %d of its %d recordings are cut off as one.", where, splits.count("test"), len(names)
    )
    return splits


def _files(folder: Path, depth: int = 0) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "~$")) or path.name.lower() in LITTER:
            continue
        if not path.is_dir():
            yield path
        elif depth < 8:  # a link may lead in a circle
            yield from _files(path, depth + 1)


def _warn_of_parts(root: Path, found: list[Found]) -> None:
    """Some loggers write a folder for each recording, with a file for each sensor."""
    names = Counter(own.path.name for own in found if own.within and not any(map(str.isdigit, own.path.stem)))
    if len(repeated := [name for name, count in names.items() if count > 1]) > 1:
        log.warning("%s: each %s and each %s counts as a recording of its own. Keep one sensor's.", root, *repeated[:2])


def _with_one_spelling(found: list[Found]) -> list[Found]:
    """train/Walk and test/walk are one class. Folders side by side, such as a and A, are two."""
    names = {(own.split, own.label): _text(own.label) for own in found if own.label}
    beside = Counter((split, name.casefold()) for (split, _), name in names.items())
    if max(beside.values(), default=0) == 1:
        usual = {name.casefold(): name for _, name in sorted(names.items())}  # that of train comes last, and stays
        names = {key: usual[name.casefold()] for key, name in names.items()}
    return [own._replace(label=names[own.split, own.label]) if own.label else own for own in found]


def _text(name: str) -> str:
    """macOS writes an accent apart from its letter."""
    return normalize("NFC", name.encode(errors="replace").decode()).strip() or "_"
