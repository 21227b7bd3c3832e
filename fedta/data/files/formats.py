"""Telling a folder's recordings from what lies beside them: notes, lists, and the other files of a record."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fedta.data import Reading
from fedta.readers import edf_header, read, wfdb_header
from fedta.readers.damage import head_of
from fedta.readers.notes import listed
from fedta_hardware import InputError

TEXT = (".csv", ".tsv")
ONLY_RECORDINGS = (".hea", ".edf", ".bdf", ".cbor")  # files of the other formats may hold anything
TRIED = 3  # text tables, at most, to see whether they are recordings
LISTS = re.compile(r"RECORDS.*|ANNOTATORS|SHA\d+SUMS.*|MD5SUMS|.*\.labels")


def recordings_among(root: Path, files: list[Path], suffixes: Collection[str], reading: Reading) -> list[Path]:
    """Return the files that are recordings. Those ending in .txt count only where there is no .csv or .tsv.

    Text tables of signals come before all other formats, which are then taken for their sources or for notes.
    """
    known = [path for path in files if _suffix(path) in suffixes]
    plain = [path for path in files if _suffix(path) == ".txt" and ".csv" in suffixes]
    if reading.kind != "signals":
        return known or plain
    tables = [path for path in known if _suffix(path) in TEXT] or plain
    whole = one_of_each_record([path for path in known if _suffix(path) not in TEXT])
    others = _without_notes(whole)
    if not tables:
        return others or whole  # of which reading the first says why it is no recording
    return others if others and not _are_recordings(root, tables, others, reading) else tables


def one_of_each_record(files: list[Path]) -> list[Path]:
    """Leave out the files that are read with another: a WFDB header's signals and segments, and EDF's annotations."""
    folders = {path.parent for path in files if _suffix(path) in edf_header.SUFFIXES}
    parts = {path for folder in folders for path in edf_header.annotation_files(folder)}
    for header in (path for path in files if _suffix(path) == ".hea"):
        lines = re.findall(r"(?m)^[ \t]*([-\w.]+)", header.read_text("ascii", "ignore"))
        parts |= {header.parent / f"{name}{suffix}" for name in lines[1:] for suffix in ("", ".hea")} - {header}
    return [path for path in files if path not in parts]


def strays(files: Sequence[Path], recordings: Collection[Path]) -> list[Path]:
    """Return the files that are no recordings, and do not belong to one."""
    records = {path.with_suffix("") for path in recordings if wfdb_header(path)}
    others = one_of_each_record([path for path in files if path.with_suffix("") not in records or path in recordings])
    return [path for path in others if path not in recordings and not LISTS.fullmatch(path.name)]


def holdings(files: Sequence[Path]) -> str:
    """Say what files a folder holds, for a message."""
    counts = Counter(_suffix(path) or "without a suffix" for path in files).most_common()
    return f"It holds these files: {listed([f'{n} {suffix}' for suffix, n in counts])}" if files else "It is empty"


def _are_recordings(root: Path, tables: list[Path], others: list[Path], reading: Reading) -> bool:
    """Tell whether text tables are the recordings, and not lists of subjects or events beside those."""
    by_folders = not (reading.selection.labels_inside or reading.selection.files) and reading.role != "scoring"
    if by_folders and all(path.parent == root for path in tables):  # where they would have no class
        return False
    if len(tables) >= len(others) and not any(_suffix(path) in ONLY_RECORDINGS for path in others):
        return True
    for path in tables[:: -(-len(tables) // TRIED)]:
        try:
            recording = read(path, reading.read_options)
        except InputError:
            continue
        if len(recording.not_signals) < len(recording.names):
            return True
    return False


def _without_notes(files: list[Path]) -> list[Path]:
    """Leave out the JSON files and workbooks that describe the recordings, and the copies in a second format."""
    files = [path for path in files if _suffix(path) != ".json" or _may_be_edge_impulse(path)]
    above = {folder for path in files if _suffix(path) != ".xlsx" for folder in path.parents}
    files = [path for path in files if _suffix(path) != ".xlsx" or path.parent not in above]
    counts, best = Counter(map(_suffix, files)), dict[Path, Path]()
    for path in sorted(files, key=lambda path: (_suffix(path) not in ONLY_RECORDINGS, -counts[_suffix(path)])):
        best.setdefault(path.with_suffix(""), path)
    return [path for path in files if best[path.with_suffix("")] == path]


def _may_be_edge_impulse(path: Path) -> bool:
    """Tell whether a JSON file has the keys of a recording, or may have been cut off before them."""
    head = head_of(path)
    return bool(re.search(rb'"(protected|payload|interval_ms)"', head)) or (len(head) < 16 and b"}" not in head)


def _suffix(path: Path) -> str:
    return path.suffix.lower()
