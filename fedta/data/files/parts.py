"""Dividing the files that hold several people or trials into a recording for each."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from fedta.data import Reading
from fedta.data.files.folders import RecordingFile
from fedta.readers import ReadOptions, Recording
from fedta.readers.joining import as_one
from fedta_hardware import InputError
from fedta_hardware.read_options import NO_COLUMN

log = logging.getLogger(__name__)

HELD_BYTES = 512 << 20


class Shelf:
    """The recordings of the files that were read last, so that a table is read once and not for each of its people."""

    def __init__(self) -> None:
        self._held, self._bytes = dict[str, tuple[ReadOptions, list[Recording]]](), dict[str, int]()

    def parts(self, file: RecordingFile, options: ReadOptions) -> list[Recording]:
        """Return a file's recordings: one for each trial or, where trials must stay together, for each person."""
        if file.name not in self._held or self._held[file.name][0] != options:
            self._held.pop(file.name, None)
            while self._held and sum(self._bytes[name] for name in self._held) > HELD_BYTES:
                del self._held[next(iter(self._held))]
            parts = file.parts(options)
            if options.timeline or options.labelled_elsewhere:
                people = defaultdict(list)
                for part in parts:
                    people[part.person].append(part)
                parts = [as_one(own, options) for own in people.values()]
            self._held[file.name] = options, parts
            self._bytes[file.name] = sum(part.times_ns.nbytes * (len(part.names) + 2) for part in parts)
        return self._held[file.name][1]

    def part(self, file: RecordingFile, number: int, count: int, options: ReadOptions) -> Recording:
        """Return one of the `count` recordings that a file was found to hold."""
        if len(parts := self.parts(file, options)) != count:
            raise InputError(f"{file.name} had {count} trials, and now has {len(parts)}. Set data.time_column.")
        return parts[number]

    def whole(self, file: RecordingFile, options: ReadOptions) -> Recording:
        """Return all of a file as one recording."""
        return as_one(self.parts(file, options), options)

    def clear(self) -> None:
        """Forget all files. One that is needed again is read again."""
        self._held.clear()


def divided(name: str, files: Sequence[RecordingFile], reading: Reading, shelf: Shelf) -> list[RecordingFile]:
    """Return a recording for each person and trial in the files, if the first with any rows shows a need for that.

    All files must then be read before the test set is chosen. Others stay whole, with a gap between their trials.
    """
    options, in_paths = reading.read_options, any(file.person for file in files)
    stated = options.person_column not in (None, NO_COLUMN)
    if not (reading.kind == "signals" or stated) or (in_paths and options.cuts):
        return list(files)
    first = next((file for file in files if len(shelf.parts(file, options)[0].times_ns)), files[0])
    shown = shelf.parts(first, options)
    has_people = not in_paths and (stated or shown[0].person)
    if not (has_people or (len(shown) > 1 and (len(files) == 1 or not options.cuts))):
        return [file._replace(opened=partial(shelf.whole, file)) if file is first else file for file in files]
    found = [one for file in files for one in _parts_of(file, shelf, options)]
    if has_people and not options.scoring:
        if nobody := next((one for one in found if not one.person), None):
            raise InputError(
                f"{nobody.name} names no person in a column. Name one in every table, or give the people with "
                '{person} in data.files, or set data.person_column = "none".'
            )
        if not stated:
            log.info("%s: a column names the people, such as %s. data.person_column chooses it.", name, found[0].person)
    return found


def _parts_of(file: RecordingFile, shelf: Shelf, options: ReadOptions) -> list[RecordingFile]:
    parts, found, seen = shelf.parts(file, options), [], Counter[str | None]()
    trials = Counter(part.person for part in parts)
    if len(trials) > 1 and file.person:
        as_one(parts, options)  # which refuses them
    if len(trials) > 1 and file.intervals:
        raise InputError(
            f"{file.name} holds several people, and intervals do not say whose they are. Label its rows with "
            "data.label_column."
        )
    for number, part in enumerate(parts):
        if not (len(part.times_ns) or part.events):
            continue
        seen[part.person] += 1
        own = [part.person] if part.person and len(trials) > 1 else []
        own += [f"trial {part.trial or seen[part.person]}"] if trials[part.person] > 1 else []
        one = file._replace(person=file.person or part.person, opened=partial(shelf.part, file, number, len(parts)))
        if own:
            place = "" if part.lines is None else f", from line {part.lines.min()}"
            which = f"/{part.person or ''}/{seen[part.person]}"
            one = one._replace(name=f"{file.name} ({', '.join(own)}{place})", key=file.key + which, file=file.path)
            one = one._replace(stamp=file.stamp and file.stamp + which)
        found.append(one)
    return found
