"""Finding which files of a folder are recordings, and the split, class and person of each."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from fedta.data import Reading
from fedta.data.files.formats import holdings, one_of_each_record, recordings_among, strays
from fedta.data.holdout import VALIDATION
from fedta.data.patterns import compile_pattern, inside_the_folder
from fedta.data.spelling import natural_order
from fedta.readers import ReadOptions, Recording, edge_impulse, read_all, read_sensors
from fedta.readers.joining import as_one
from fedta.readers.label_files import Interval, intervals_of
from fedta_hardware import InputError

log = logging.getLogger(__name__)

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
EXPORTED = (".csv", ".wav")  # Edge Impulse lists these too, beside its own formats
LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin", "icon\r"}


class RecordingFile(NamedTuple):
    """Where a recording is, and what its place says about it."""

    name: str  # its path, or else what messages call it
    key: str  # decides its split where one is cut off. It has no suffix, so the format does not matter
    split: str | None  # None where it is still to be chosen
    label: str | None
    person: str | None = None
    intervals: Sequence[Interval] | None = None  # None where it has no file of intervals
    reader: Callable[[], Recording] | None = None  # of a recording that is no file of its own, such as an array
    stamp: str | None = None  # changes whenever the recording does; None turns the disk cache off
    sensors: Mapping[str, Path] = {}  # the file of each, if the recording has one for each
    file: Path | None = None  # of which the recording is a part
    opened: Callable[[ReadOptions], Recording] | None = None  # returns it without reading its file once more

    def read(self, options: ReadOptions) -> Recording:
        """Return the recording."""
        if self.opened:
            return self.opened(options)
        return self.reader() if self.reader else as_one(self.parts(options), options)

    def parts(self, options: ReadOptions) -> list[Recording]:
        """Return a recording for each person and trial in its file or files."""
        return read_sensors(self.sensors, options) if self.sensors else read_all(self.path, options)

    @property
    def path(self) -> Path:
        """The recording's file."""
        return self.file or Path(self.name)

    @property
    def trains(self) -> bool:
        """Whether any of the recording is trained on. Others must not decide how the data are read."""
        return self.split not in ("test", "validation")


def find_recordings(root: Path, suffixes: Collection[str], reading: Reading) -> list[RecordingFile]:
    """List the recordings under `root`, in an order that does not depend on the file system."""
    selection = reading.selection
    try:  # a netx file may hold any text
        intervals = selection.intervals and inside_the_folder(selection.intervals)
        compile_pattern(selection.files or "*")
    except ValueError as error:
        raise InputError(f"the pattern of files, or of their intervals, {error}") from None
    if root.is_file():
        divided = selection.labels_inside and reading.role != "scoring"
        found, root = [RecordingFile(str(root), root.stem, None if divided else "test", None)], root.parent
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
        return found
    labelled = intervals_of(root, intervals, [recording.path for recording in found], reading.named_labels)
    if not labelled and reading.role != "scoring":
        raise InputError(f"{root} has no labelled intervals in {intervals}. data.intervals is relative to data.path.")
    return [recording._replace(intervals=labelled.get(recording.path)) for recording in found]


def _by_folder(root: Path, files: list[Path], suffixes: Collection[str], reading: Reading) -> list[RecordingFile]:
    """Take the split and the class from the folders: train/CLASS/FILE, or CLASS/FILE."""
    usable, inside = recordings_among(root, files, suffixes, reading), reading.selection.labels_inside
    splits = _split_folders(root, files)
    placed = [_placed(path, root, splits, has_class=not inside) for path in usable]
    found = [one for one in placed if _top_folder(one.path, root) in splits and (inside or one.label)]
    if all(one.split == "validation" for one in found):  # the top folders are no training and test split
        held = {_top_folder(one.path, root) for one in found}
        splits = {folder: split for folder, split in splits.items() if folder.parent != root or folder in held}
        found = [_placed(path, root, splits, has_class=not inside) for path in usable]
        if not inside:
            found = [one for one in found if one.label]
            found = found or [RecordingFile(str(path), path.stem, "test", None) for path in usable]
    if not found:
        raise InputError(
            f"{root} holds no recordings. They go in train/CLASS/ and test/CLASS/, as {', '.join(suffixes)}. "
            f"{holdings(files)}."
        )
    if passed := sorted(strays(files, {recording.path for recording in found})):
        log.warning(
            "%s: %d files are not recordings of a class, such as %s", root, len(passed), passed[0].relative_to(root)
        )
    return found


def _by_pattern(root: Path, files: list[Path], suffixes: Collection[str], reading: Reading) -> list[RecordingFile]:
    """Take the files that data.files matches. The pattern may begin above `root`, if that is one person's folder."""
    pattern = normalize("NFC", reading.selection.files or "")
    shortest, longest, above = compile_pattern(pattern), compile_pattern(pattern, longest=True), root.absolute().parts
    for depth in range(min(pattern.count("/") + 1, len(above))):
        prefix = above[len(above) - depth :]
        names = {path: _text("/".join([*prefix, *path.relative_to(root).parts])) for path in files}
        matched = [path for path in files if shortest.fullmatch(names[path])]
        if depth and reading.role == "run":  # else a pattern that is too deep would take people for classes
            matched = [path for path in matched if path.parent == root]
        if not Path(pattern).suffix[1:].isalnum():  # the pattern names no suffix
            matched = recordings_among(root, matched, suffixes, reading)
        matched = one_of_each_record(matched)
        if matched:
            break
    else:
        example = f"Its first file is {files[0].relative_to(root).as_posix()}. " if files else ""
        raise InputError(f'data.files = "{pattern}" matches no recording in {root}. {example}{holdings(files)}.')
    found, doubtful, splits = [], [], _split_folders(root, files)
    for path in matched:
        matches = shortest.fullmatch(names[path]), longest.fullmatch(names[path])
        fields, others = (match.groupdict() for match in matches if match)
        doubtful += [(names[path], key, fields[key], others[key]) for key in fields if fields[key] != others[key]]
        person, label = (fields[key].strip() or "_" if key in fields else None for key in ("person", "label"))
        own = _splits_of(path, root, splits, person, label)
        place = _placed(path, root, own, has_class=not (label or reading.selection.labels_inside))
        by_folder = place.label if place.label != person else None
        found.append(with_sensor(place._replace(label=label or by_folder, person=person), matches[0]))
    if depth and reading.role == "run" and found[0].person:
        log.warning("%s is taken to be the folder of one person, %s.", root, found[0].person)
    _refuse_merged_labels(found, [(short, long) for _, key, short, long in doubtful if key == "label"])
    if doubtful:
        log.warning(
            "data.files can split %d names in several ways. In %s, the %s is taken as %s, and not %s. If that is "
            "wrong, say more of what follows it, as in {label}_[0-9]*.wav.",
            *(len({name for name, *_ in doubtful}), *doubtful[0]),
        )
    return found


def with_sensor(file: RecordingFile, match: re.Match[str] | None) -> RecordingFile:
    """Return a file with the sensor that its pattern names, if it does, and with a key that its whole trial shares."""
    if match is None or "sensor" not in match.groupdict():
        return file
    sensor, before, after = match["sensor"], match.string[: match.start("sensor")], match.string[match.end("sensor") :]
    after = after.replace(sensor, "*") if "(?P=sensor)" in match.re.pattern else after
    return file._replace(key=f"{before}*{after}".rpartition(".")[0] or before, sensors={sensor.lower(): file.path})


def _refuse_merged_labels(found: list[RecordingFile], doubtful: list[tuple[str, str]]) -> None:
    """Refuse a pattern that takes turn_left_1 and turn_right_1 for one class, where stop_1 shows what names are like.

    `doubtful` has the shortest and the longest label of each name that can be split in several ways.
    """
    plain = Counter(one.label for one in found) - Counter(short for short, _ in doubtful)
    first: dict[str, str] = {}
    for short, long in doubtful:
        in_words = not any(map(str.isdigit, long.removeprefix(short)))
        if plain and short not in plain and in_words and first.setdefault(short, long) != long:
            raise InputError(
                f"data.files would make {first[short]} and {long} one class, {short}. Say more of what follows the "
                "label, as in {label}_[0-9]*.wav."
            )


def _split_folders(root: Path, files: list[Path]) -> dict[Path, str]:
    """Return the folders that are splits, with the split of each.

    Below the top, a test folder needs a train folder beside it. A validation folder needs either, or the same
    class folders within it as beside it. Otherwise such a name may be that of a class or a person.
    """
    within = defaultdict[Path, set[str]](set)  # the names of each folder's subfolders
    for parent in {path.parent.relative_to(root) for path in files}:
        for folder in (parent, *parent.parents)[:-1]:
            within[root / folder.parent].add(folder.name)
    levels = defaultdict[int, set[str]](set)  # the splits at each depth, since one person may lack a train folder
    for parent, names in within.items():
        levels[len(parent.parts)] |= {SPLITS[name.lower()] for name in names if name.lower() in SPLITS}
    splits = {}
    for parent, names in within.items():
        beside = levels[len(parent.parts)]
        for name in names:
            if name.lower() in SPLITS and (parent == root or "train" in beside):
                splits[parent / name] = SPLITS[name.lower()]
            elif name.lower() in VALIDATION and (beside or names & within.get(parent / name, set())):
                splits[parent / name] = "validation"
    return splits


def _splits_of(
    path: Path, root: Path, splits: Mapping[Path, str], person: str | None, label: str | None
) -> dict[Path, str]:
    """Return the folders of a matched path that are splits. A person may be called Val, and a class dev or test."""
    own, named = {}, {"validation": (person, label), "test": (label,), "train": ()}
    for folder in path.parents[: len(path.relative_to(root).parts) - 1]:
        split = SPLITS.get(folder.name.lower()) or splits.get(folder)
        if split and folder.name not in named[split]:
            own[folder] = split
    return own


def _placed(path: Path, root: Path, splits: Mapping[Path, str], has_class: bool) -> RecordingFile:
    """Return a file's recording, with the split and, if it `has_class`, the class that its folders give it.

    Edge Impulse's exports have no class folders, and state each file's class in a list or in its name.
    """
    folders = list(path.relative_to(root).parts[:-1])
    split = next((splits[folder] for folder in reversed(path.parents) if folder in splits), None)
    if _top_folder(path, root) in splits:
        folders.pop(0)
    label = _text(folders.pop(0)) if has_class and folders else None
    if SPLITS.get(root.resolve().name.lower()) == "test":
        split = split or "test"
    if path.suffix.lower() in edge_impulse.SUFFIXES or (has_class and not label and path.suffix.lower() in EXPORTED):
        entry = edge_impulse.entry_of(path) or edge_impulse.Entry(None, label or edge_impulse.label_in_name(path), [])
        split, label = split or entry.split, entry.label if has_class else None
    return RecordingFile(str(path), "/".join([*folders, path.stem]), split, label)


def _top_folder(path: Path, root: Path) -> Path:
    return root / path.relative_to(root).parts[0]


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


def _text(name: str) -> str:
    """Normalise a file's name, since macOS writes an accent apart from its letter."""
    return normalize("NFC", name.encode(errors="replace").decode()).strip() or "_"
