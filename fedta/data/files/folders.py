"""Finding which files of a folder are recordings, and the split and class of each."""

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
TABLES = (".csv", ".tsv")


class RecordingFile(NamedTuple):
    """A recording's file, with the split and the class that its folders give it."""

    path: Path
    split: str | None  # None where it is still to be chosen
    label: str | None
    within: tuple[str, ...] = ()  # the folders between its class and it

    @property
    def key(self) -> str:
        """The name that decides its split where one is cut off. It has no suffix, so the format does not matter."""
        return "/".join([*self.within, self.path.stem])


def find_recordings(root: Path, suffixes: Collection[str]) -> list[RecordingFile]:
    """List the recordings under `root`, in an order that does not depend on the file system.

    Files ending in .txt count only if no file has one of the `suffixes`.
    """
    if root.is_file():
        return [RecordingFile(root, "test", None)]
    if not root.is_dir():
        raise InputError(f"{root} does not exist")
    files = sorted(_files(root), key=lambda path: [natural_order(part) for part in path.relative_to(root).parts])
    usable = [path for path in files if path.suffix.lower() in suffixes] or [
        p for p in files if p.suffix.lower() == ".txt"
    ]
    places = {path: path.relative_to(root).parts[:-1] for path in usable}
    if any(len(place) > 1 and place[0].lower() in SPLITS for place in places.values()):
        found = [
            RecordingFile(path, SPLITS[place[0].lower()], place[1], place[2:])
            for path, place in places.items()
            if len(place) > 1 and place[0].lower() in SPLITS
        ]
    else:
        split = "test" if SPLITS.get(root.resolve().name.lower()) == "test" else None
        found = [RecordingFile(path, split, place[0], place[1:]) for path, place in places.items() if place]
        found = found or [RecordingFile(path, "test", None) for path in usable]
    if not found:
        raise InputError(
            f"{root} holds no recordings. They go in train/CLASS/ and test/CLASS/, as {', '.join(suffixes)}."
        )
    if passed := sorted(set(files) - {file.path for file in found}):
        log.warning(
            "%s: %d files are not recordings of a class, such as %s", root, len(passed), passed[0].relative_to(root)
        )
    _warn_of_parts(root, found)
    return _with_one_spelling(found)


def cut_test(names: Sequence[str], labels: Sequence[str | None], where: object) -> list[str]:
    """Assign each recording to "train" or "test", for data that have no test split.

    The choice follows from the names alone, so every command and every seed makes the same one.
    """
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


def _warn_of_parts(root: Path, found: list[RecordingFile]) -> None:
    """Warn if each folder seems to be one recording with a file for each sensor, as some loggers write them."""
    names = Counter(file.path.name for file in found if file.within and not any(map(str.isdigit, file.path.stem)))
    if len(repeated := [name for name, count in names.items() if count > 1]) > 1:
        log.warning("%s: each %s and each %s counts as a recording of its own. Keep one sensor's.", root, *repeated[:2])


def _with_one_spelling(found: list[RecordingFile]) -> list[RecordingFile]:
    """Make train/Walk and test/walk one class. Folders side by side, such as a and A, stay two."""
    names = {(file.split, file.label): _text(file.label) for file in found if file.label}
    beside = Counter((split, name.casefold()) for (split, _), name in names.items())
    if max(beside.values(), default=0) == 1:
        usual = {name.casefold(): name for _, name in sorted(names.items())}  # that of train comes last, and stays
        names = {key: usual[name.casefold()] for key, name in names.items()}
    return [file._replace(label=names[file.split, file.label]) if file.label else file for file in found]


def _text(name: str) -> str:
    """Normalise a folder's name, since macOS writes an accent apart from its letter."""
    return normalize("NFC", name.encode(errors="replace").decode()).strip() or "_"
