"""A record of the samples that a run trains on, to notice changed data and test samples that were trained on."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Self

import numpy as np

from fedta.data.fingerprints import are_distinctive
from fedta.data.marks import are_among
from fedta.data.people import names_of
from fedta.data.profile import Profile
from fedta.data.windows import Windows
from fedta.readers.arrays import read_arrays
from fedta_export.atomic import write_bytes
from fedta_hardware import InputError

FORMAT = 1
EARLIER_RUN, HELD_OUT = -1, -2  # in place of a client's index
SAMPLE = np.dtype([("client", np.int32), ("label", np.int32), ("dt_ns", np.int64), ("fingerprint", np.int64)])


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Each sample's client, class and fingerprint, with the time step at which that was taken.

    A fingerprint finds an exact copy, and the training samples' marks find one that was cut elsewhere.
    """

    classes: tuple[str, ...]
    samples: np.ndarray  # of SAMPLE
    marks: np.ndarray | None = None  # release 1.1.0 recorded neither these nor the people
    people: Collection[str] = ()
    profile: Profile | None = None  # of raw signals that are not private

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Read the file, or return None if the run has none."""
        if not path.is_file():
            return None
        arrays = read_arrays(path)
        try:
            if arrays["format"] > FORMAT:
                raise InputError(f"{path} has a newer format than {FORMAT}. Upgrade fedta.")
            samples = rows_of(*(arrays[name] for name in SAMPLE.names or ()))
            people = arrays["people"].tolist() if "people" in arrays else ()
            return cls(
                tuple(arrays["classes"].tolist()), samples, arrays.get("marks"), people, Profile.from_arrays(arrays)
            )
        except KeyError as error:
            raise InputError(f"{path} is damaged, and lacks {error}. Restore it, or delete it.") from None

    def write(self, path: Path) -> None:
        """Write the file, atomically."""
        columns = {name: self.samples[name] for name in SAMPLE.names or ()}
        if self.marks is not None:
            columns["marks"] = self.marks
        columns["people"] = np.array([*self.people], str)
        if self.profile:
            columns |= self.profile.as_arrays()
        content = BytesIO()
        np.savez_compressed(content, format=FORMAT, classes=self.classes, **columns)  # type: ignore[arg-type]
        write_bytes(path, content.getvalue())

    def after(self, earlier: "TrainingData | None") -> "TrainingData":
        """Add the samples of the run whose model this one starts from."""
        if earlier is None:
            return self
        seen = earlier.samples[earlier.samples["client"] != HELD_OUT]
        inherited = rows_of(EARLIER_RUN, 0, seen["dt_ns"], seen["fingerprint"])
        marks = [part for part in (self.marks, earlier.marks) if part is not None]
        profile = self.profile or earlier.profile
        if self.profile and earlier.profile and self.profile.has_columns_of(earlier.profile):
            profile = self.profile.joined(earlier.profile)
        return TrainingData(
            self.classes,
            np.concatenate([self.samples, inherited]),
            np.unique(np.concatenate(marks)) if marks else None,
            names_of(np.array([*self.people, *earlier.people], str)),
            profile,
        )

    def count_in(self, test: Windows, duration_ns: int | None) -> int:
        """Return how many of these test samples equal a training sample, or are for the most part training data."""
        trained, count = self.samples[self.samples["client"] != HELD_OUT], 0
        for part in test.by_source():
            found = np.zeros(len(part), bool) if self.marks is None else are_among(part.marks(), self.marks)
            for dt_ns in filter(part.at, np.unique(trained["dt_ns"]).tolist()):
                fingerprints = part.fingerprints(dt_ns, duration_ns)
                found |= np.isin(fingerprints, trained["fingerprint"]) & are_distinctive(fingerprints)
            count += int(found.sum())
        return count

    def changes_since(self, began: "TrainingData", held_out: bool = False) -> str | None:
        """Describe how the training samples, or those `held_out`, differ from earlier ones. None means not at all."""
        if new := [name for name in self.classes if name not in began.classes]:
            return f"these classes are new: {', '.join(new[:10])}"
        if gone := [name for name in began.classes if name not in self.classes]:
            return f"these classes are gone: {', '.join(gone[:10])}"
        now, then = self._listed(held_out), began._listed(held_out)
        if now == then:
            return None
        if len(now) != len(then):
            return f"there are {len(now)} samples, and there were {len(then)}"
        labels = {fingerprint: label for _, label, fingerprint in then}
        if moved := sum(labels.get(each[2], each[1]) != each[1] for each in set(now) - set(then)):
            return f"at least {moved} of {len(now)} samples have another label"
        changed = (Counter(each[2] for each in now) - Counter(each[2] for each in then)).total()
        return f"{changed} of {len(now)} samples are other ones" if changed else "the samples are in another order"

    def _listed(self, held_out: bool) -> list[tuple[int, str, int]]:
        chosen = self.samples["client"] == HELD_OUT if held_out else self.samples["client"] >= 0
        return [(client, self.classes[label], each) for client, label, _, each in self.samples[chosen].tolist()]


def rows_of(*columns: np.ndarray | int) -> np.ndarray:
    """Return samples from the columns of `SAMPLE`. A single number stands for all rows."""
    return np.asarray(np.rec.fromarrays(np.broadcast_arrays(*columns), SAMPLE), SAMPLE)
