"""Finding which files of a folder are recordings, and the split, class and person of each."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from fedta.data import Reading
from fedta.data.files.intervals import Interval, intervals_of
from fedta.data.joined import natural_order
from fedta.data.patterns import compile_pattern, inside_the_folder
from fedta_hardware import InputError

log = logging.getLogger(__name__)

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin", "icon\r"}
TABLES, AUDIO = (".csv", ".tsv"), (".wav", ".flac")


class Recording(NamedTuple):
    """Where a recording is, and what its place says about it."""

    name: str  # its path, or else what messages call it
    key: str  # decides its split where one is cut off. It has no suffix, so the format does not matter
    split: str | None  # None where it is still to be chosen
    label: str | None
    person: str | None = None
    intervals: Sequence[Interval] = ()

    @property
    def path(self) -> Path:
        """The recording's file."""
        return Path(self.name)


def find_recordings(root: Path, suffixes: Collection[str], reading: Reading) -> list[Recording]:
    """List the recordings under `root`, in an order that does not depend on the file system.

    Files ending in .txt count only if no file has one of the `suffixes`.
    """
    selection = reading.selection
    try:  # a netx file may hold any text
        intervals = selection.intervals and inside_the_folder(selection.intervals)
        compile_pattern(selection.files or "*")
    except ValueError as error:
        raise InputError(f"the pattern of files, or of their intervals, {error}") from None
    if root.is_file():
        divided = selection.labels_inside and reading.role != "scoring"
        found, root = [Recording(str(root), root.stem, None if divided else "test", None)], root.parent
    elif not root.is_dir():
        raise InputError(f"{root} does not exist")
    else:
        files = sorted(_files(root), key=lambda path: [natural_order(part) for part in path.relative_to(root).parts])
        if intervals:
            files = [path for path in files if not _holds_intervals(path, root, intervals)]
        found = (
            _by_pattern(root, files, suffixes, reading)
            if selection.files
            else _by_folder(root, files, suffixes, reading)
        )
    if not intervals:
        return _with_one_spelling(found)
    labelled = intervals_of(root, intervals, [recording.path for recording in found], reading.classes)
    if not labelled and reading.role != "scoring":
        raise InputError(f"{root} has no labelled intervals in {intervals}. data.intervals is relative to data.path.")
    return [recording._replace(intervals=labelled.get(recording.path, ())) for recording in found]


def _by_folder(root: Path, files: list[Path], suffixes: Collection[str], reading: Reading) -> list[Recording]:
    """Take the split and the class from the folders: train/CLASS/FILE, or CLASS/FILE."""
    usable, inside = _with_suffix(files, suffixes), reading.selection.labels_inside
    found = [_placed(path, root, has_class=not inside) for path in usable]
    if in_splits := [one for one in found if one.split and _split_folder(one.path, root) and (inside or one.label)]:
        found = in_splits
    elif not inside:
        found = [_placed(path, root, has_class=True, has_split=False) for path in usable if path.parent != root]
        found = found or [Recording(str(path), path.stem, "test", None) for path in usable]
    if not found:
        raise InputError(
            f"{root} holds no recordings. They go in train/CLASS/ and test/CLASS/, as {', '.join(suffixes)}."
        )
    if passed := sorted(set(files) - {recording.path for recording in found}):
        log.warning(
            "%s: %d files are not recordings of a class, such as %s", root, len(passed), passed[0].relative_to(root)
        )
    _warn_of_parts(root, found)
    return found


def _by_pattern(root: Path, files: list[Path], suffixes: Collection[str], reading: Reading) -> list[Recording]:
    """Take the files that data.files matches. The pattern may begin above `root`, if that is one person's folder."""
    pattern = normalize("NFC", reading.selection.files or "")
    shortest, longest, above = compile_pattern(pattern), compile_pattern(pattern, longest=True), root.absolute().parts
    for depth in range(min(pattern.count("/") + 1, len(above))):
        prefix = above[len(above) - depth :]
        names = {path: _text("/".join([*prefix, *path.relative_to(root).parts])) for path in files}
        matched = [path for path in files if shortest.fullmatch(names[path])]
        if depth and reading.role == "run":  # else a pattern that is too deep would take people for classes
            matched = [path for path in matched if path.parent == root]
        if matched := matched if Path(pattern).suffix[1:].isalnum() else _with_suffix(matched, suffixes):
            break
    else:
        example = f"Its first file is {files[0].relative_to(root).as_posix()}" if files else "It is empty"
        raise InputError(f'data.files = "{pattern}" matches no recording in {root}. {example}.')
    found, doubtful = [], []
    for path in matched:
        fields, others = (match.groupdict() for way in (shortest, longest) if (match := way.fullmatch(names[path])))
        doubtful += [(names[path], key, fields[key], others[key]) for key in fields if fields[key] != others[key]]
        person, label = (fields[key].strip() or "_" if key in fields else None for key in ("person", "label"))
        place = _placed(path, root, has_class=not (label or reading.selection.labels_inside))
        by_folder = place.label if place.label and _text(place.label) != person else None
        in_folders = (SPLITS.get(folder.lower()) for folder in path.relative_to(root).parts[:-1])
        found.append(
            place._replace(
                split=place.split or next(filter(None, in_folders), None), label=label or by_folder, person=person
            )
        )
    if depth and reading.role == "run" and found[0].person:
        log.warning("%s is taken to be the folder of one person, %s.", root, found[0].person)
    if doubtful:
        log.warning(
            "data.files can split %d names in several ways. In %s, the %s is taken as %s, and not %s. If that is "
            "wrong, say more of what follows it, as in {label}_[0-9]*.wav.",
            *(len({name for name, *_ in doubtful}), *doubtful[0]),
        )
    return found


def _placed(path: Path, root: Path, has_class: bool, has_split: bool = True) -> Recording:
    """Return a file's recording, with the split and, if it `has_class`, the class that its folders give it."""
    folders, split = list(path.relative_to(root).parts[:-1]), _split_folder(path, root) if has_split else None
    folders = folders[1:] if split else folders
    label = folders.pop(0) if has_class and folders else None
    split = split or ("test" if SPLITS.get(root.resolve().name.lower()) == "test" else None)
    return Recording(str(path), "/".join([*folders, path.stem]), split, label)


def _split_folder(path: Path, root: Path) -> str | None:
    first, *rest = path.relative_to(root).parts
    return SPLITS.get(first.lower()) if rest else None


def _with_suffix(files: list[Path], suffixes: Collection[str]) -> list[Path]:
    known = [path for path in files if path.suffix.lower() in suffixes]
    return known or [path for path in files if path.suffix.lower() == ".txt" and TABLES[0] in suffixes]


def _holds_intervals(path: Path, root: Path, intervals: str) -> bool:
    return path.match(intervals) if "*" in intervals else path == root / intervals


def _files(folder: Path, depth: int = 0) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "~$")) or path.name.lower() in LITTER:
            continue
        if not path.is_dir():
            yield path
        elif depth < 8:  # a link may lead in a circle
            yield from _files(path, depth + 1)


def _warn_of_parts(root: Path, found: list[Recording]) -> None:
    """Warn if each folder seems to be one recording with a file for each sensor, as some loggers write them."""
    names = Counter(one.path.name for one in found if "/" in one.key and not any(map(str.isdigit, one.path.stem)))
    if len(repeated := [name for name, count in names.items() if count > 1]) > 1:
        log.warning("%s: each %s and each %s counts as a recording of its own. Keep one sensor's.", root, *repeated[:2])


def _with_one_spelling(found: list[Recording]) -> list[Recording]:
    """Make train/Walk and test/walk one class. Folders side by side, such as a and A, stay two."""
    names = {(one.split or "", one.person or "", one.label): _text(one.label) for one in found if one.label}
    beside = Counter((split, person, name.casefold()) for (split, person, _), name in names.items())
    if max(beside.values(), default=0) == 1:
        usual = {name.casefold(): name for _, name in sorted(names.items())}  # that of train comes last, and stays
        names = {key: usual[name.casefold()] for key, name in names.items()}
    return [
        one._replace(label=names[one.split or "", one.person or "", one.label]) if one.label else one for one in found
    ]


def _text(name: str) -> str:
    """Normalise a file's name, since macOS writes an accent apart from its letter."""
    return normalize("NFC", name.encode(errors="replace").decode()).strip() or "_"
