"""Decide whether files whose names suggest one sample are one, by their headers, folders and flowcells."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tailrace.genomics.delivery.file_names import RUN_WORDS, LaneName, is_generic, is_reused
from tailrace.genomics.delivery.pairing import folder_of
from tailrace.genomics.delivery.samples import Lane
from tailrace.genomics.readers.names import stem_of
from tailrace.genomics.records.header import value_of
from tailrace.sdk.errors import shown

_NO_SAMPLES_FOLDER = re.compile(r"(raw|clean)?[_ ]?(data|reads|fastqs?|fq)?|L0\d", re.IGNORECASE)


@dataclass(frozen=True)
class Guess:
    name: LaneName
    lane: Lane
    unit: str = ""  #: The flowcell and lane of its first read.
    is_extra: bool = False  #: Whether it holds the reads that lost their mates in another lane.

    @property
    def sample(self) -> str:
        return self.name.sample

    @property
    def folder(self) -> str:
        """An AGD dataset's own folder does not count."""
        return re.sub(r"(^|/)[^/]+\.agd$", "", folder_of(self.lane.files[0]))

    @property
    def flowcell(self) -> str:
        return self.unit.rpartition(".")[0]

    @property
    def stated(self) -> str:
        """The sample that its read groups name, as a file could be called."""
        samples = self.lane.traits.samples
        return re.sub(r"[/\\]|^\.", "_", samples[0]) if len(samples) == 1 else ""

    @property
    def project(self) -> tuple[str, ...]:
        """Its folders, without those that only name a run."""
        folders = filter(None, self.folder.split("/"))
        if is_reused(self.sample):
            return tuple(folders)
        named = (folder for folder in folders if not (self.flowcell and self.flowcell in folder))
        return tuple(folder for folder in named if not RUN_WORDS.fullmatch(folder))

    def called(self, sample: str, *, is_listed: bool = False) -> Guess:
        lane = replace(self.lane, is_listed=is_listed)
        return replace(self, name=replace(self.name, sample=sample), lane=lane)


def settle_samples(guesses: Sequence[Guess], doubts: list[str]) -> list[Guess]:
    """The guesses under their samples' final names. Where `doubts` gets a line, files are kept apart."""
    guesses = list(_named_by_folders(guesses))
    main = [guess for guess in guesses if not guess.is_extra]
    settled = [new for group in _groups(main, lambda g: g.sample) for new in _told_apart(group, doubts)]
    by_file = {guess.lane.files[0].name: guess for guess in _joined_by_header(settled, doubts)}
    names = {(g.folder, g.sample): by_file[g.lane.files[0].name].sample for g in main}
    return [
        by_file.get(guess.lane.files[0].name)
        or guess.called(names.get((guess.folder, guess.sample), guess.sample))
        for guess in guesses
    ]


def _groups(guesses: Iterable[Guess], key: Callable[[Guess], object]) -> list[list[Guess]]:
    groups = defaultdict(list)
    for guess in guesses:
        groups[key(guess)].append(guess)
    return list(groups.values())


def _named_by_folders(guesses: Sequence[Guess]) -> Iterator[Guess]:
    """BGI names files for their library, and delivers them in a folder for each sample."""
    codes = {group[0].folder: {g.sample for g in group} for group in _groups(guesses, lambda g: g.folder)}
    for guess in guesses:
        folder = guess.folder.rpartition("/")[2]
        is_own = guess.name.is_code and len(codes[guess.folder]) == 1 and guess.flowcell not in folder
        if is_own and not (_NO_SAMPLES_FOLDER.fullmatch(folder) or RUN_WORDS.fullmatch(folder)):
            guess = replace(guess, name=replace(guess.name, sample=folder))
        yield guess


def _told_apart(group: Sequence[Guess], doubts: list[str]) -> list[Guess]:
    name, stated = group[0].sample, {guess.stated for guess in group}
    if "" not in stated and (len(stated) > 1 or is_generic(name)) and stated != {name}:
        renamed = (guess.called(guess.stated) for guess in group)
        return [new for alike in _groups(renamed, lambda g: g.sample) for new in _told_apart(alike, doubts)]
    projects = _groups(group, lambda guess: guess.project)
    if projects[1:] and not _is_one_entry(group):
        if not (_are_projects_apart(group) or (is_generic(name) and _are_samples_folders(group))):
            return _kept_apart(group, "lie in different folders", doubts)
        labels = _folder_labels([alike[0].project for alike in projects])
        if not (is_generic(name) and all(labels)):
            labels = ["_".join(filter(None, [label, name])) for label in labels]
        return [
            new
            for label, alike in zip(labels, projects, strict=True)
            for new in _told_apart([guess.called(label, is_listed=True) for guess in alike], doubts)
        ]
    if len(stated - {""}) > 1:
        return _kept_apart(group, "name different samples in their headers", doubts)
    flowcells = _groups(group, lambda guess: guess.flowcell)
    if any(len({guess.name.sample_number for guess in alike} - {""}) > 1 for alike in flowcells):
        return _kept_apart(group, "have different sample numbers", doubts)
    if group[1:] and "" in stated and not all(guess.name.is_sure for guess in group):
        return _kept_apart(group, "differ in what may not be a lane's number", doubts)
    return list(group)


def _is_one_entry(group: Sequence[Guess]) -> bool:
    """Whether they are lanes of one row of the sequencer's sheet. BaseSpace gives each its own folder."""
    entries = {(guess.flowcell, guess.name.sample_number) for guess in group}
    return len(entries) == 1 and all(entries.pop()) and len({guess.unit for guess in group}) == len(group)


def _are_projects_apart(group: Sequence[Guess]) -> bool:
    """Whether the sequencer itself kept the folders apart: on one lane, or under different numbers."""
    projects = {guess.project for guess in group}
    for alike in _groups((guess for guess in group if guess.flowcell), lambda guess: guess.flowcell):
        numbers = {(guess.project, guess.name.sample_number) for guess in alike}
        is_numbered = len({number for _, number in numbers} - {""}) == len(numbers)
        if is_numbered and {project for project, _ in numbers} == projects:
            return True
        if any({guess.project for guess in lane} == projects for lane in _groups(alike, lambda g: g.unit)):
            return True
    return False


def _are_samples_folders(group: Sequence[Guess]) -> bool:
    labels = _folder_labels([guess.project for guess in group])
    return all(label and not RUN_WORDS.search(label) for label in labels)


def _folder_labels(projects: Sequence[tuple[str, ...]]) -> list[str]:
    """Each one's folders, without those that all have."""
    shared = set(projects[0]).intersection(*projects)
    return ["_".join(folder for folder in project if folder not in shared) for project in projects]


def _kept_apart(group: Sequence[Guess], cause: str, doubts: list[str]) -> list[Guess]:
    doubts.append(f"{_listed(group)} may be one sample, {shown(group[0].sample)}, but {cause}.")
    labels = _folder_labels([guess.project for guess in group])
    names = [
        "_".join(filter(None, [label, guess.sample + guess.name.sample_number]))
        for label, guess in zip(labels, group, strict=True)
    ]
    if len(set(names)) == 1:
        names = [guess.lane.name for guess in group]
    if len(set(names)) == 1:
        names = [f"{name}_{number}" for number, name in enumerate(names, 1)]
    return [guess.called(name, is_listed=True) for guess, name in zip(group, names, strict=True)]


def _joined_by_header(guesses: Sequence[Guess], doubts: list[str]) -> Iterator[Guess]:
    """Files with one SM are one sample if their names differ only as those of runs do.

    Otherwise SM may name the patient, or be left over from a script, and joining would mix samples.
    """
    for group in _groups(guesses, lambda guess: "" if guess.lane.is_listed else guess.stated):
        if group[0].stated and not group[0].lane.is_listed and len({guess.sample for guess in group}) > 1:
            if len({(guess.project, _without_run(guess)) for guess in group}) == 1:
                group = [guess.called(guess.stated) for guess in group]
            else:
                doubts.append(
                    f"{_listed(group)} are named like two samples, but have SM {shown(group[0].stated)}."
                )
        yield from group


def _without_run(guess: Guess) -> str:
    stem = RUN_WORDS.sub("", stem_of(guess.sample))
    own = (value_of(line, key) or "" for line in guess.lane.traits.read_groups for key in ("PU", "ID"))
    units = [word for word in own if re.search(r"\d", word) and len(word) > 5]
    for word in filter(None, [*units, guess.unit, guess.flowcell, guess.stated]):
        stem = stem.replace(word, "")
    return re.sub(r"[._-]+", "", stem)


def _listed(group: Sequence[Guess]) -> str:
    return ", ".join(guess.lane.files[0].name for guess in group[:10]) + ", ..." * bool(group[10:])
