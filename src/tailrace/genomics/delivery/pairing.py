"""Find the FASTQ files that are mates. Their reads' names decide, and their own names only break ties."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix

from tailrace.genomics.delivery.file_names import MateName, holds_lone_mates, likely_mate_name, mate_names
from tailrace.genomics.delivery.read_names import Head, flowcell_lane
from tailrace.genomics.readers.names import stem_of
from tailrace.sdk import InputError
from tailrace.sdk.errors import shown
from tailrace.sdk.storage.locations import FileInfo

#: Beside two mates, a much shorter read of up to this length is a barcode. Beside one, limits are stricter.
_LONGEST_BARCODE, _LONGEST_LONE_BARCODE, _SHORTEST_LONE_READ = 40, 28, 50


@dataclass(frozen=True)
class Unit:
    """One file, or two of mates. `lane` and `rest` are their name, before and after the mate's number."""

    files: Sequence[FileInfo]
    lane: str
    rest: str = ""
    barcodes: FileInfo | None = None


def folder_of(file: FileInfo) -> str:
    return file.name.rpartition("/")[0]


def out_of_step(first: FileInfo, second: FileInfo, heads: Mapping[str, Head]) -> InputError:
    """The error for two files that should be mates, and whose first reads are not."""
    one, other = heads[first.name], heads[second.name]
    for number, (name, other_name) in enumerate(zip(one.key, other.key, strict=False)):
        if name != other_name:
            cause = f"{shown(other.names[number])} stands opposite {shown(one.names[number])} of {first.name}"
            break
    else:
        number, cause = (
            min(len(one.key), len(other.key)),
            f"it and {first.name} differ in their number of reads",
        )
    advice = "Trim mates together. If these are no mates, list each on its own row of samples.csv."
    return InputError(second.path, f"{cause}, so the mates are out of step. {advice}", f"read {number + 1}")


@dataclass
class Pairing:
    """`heads` has each FASTQ file's first reads, by the file's name."""

    heads: Mapping[str, Head]
    units: list[Unit] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    first_mates: list[FileInfo] = field(default_factory=list)  #: Named so, with no second beside them.
    indexes: list[FileInfo] = field(default_factory=list)  #: Files of a sample's index, which are not read.

    def add(self, files: Sequence[FileInfo]) -> None:
        alike = defaultdict(list)
        for file in files:
            alike[self.heads[file.name].key].append(file)
        rest = [file for group in alike.values() for file in self._pair_alike(group)]
        # Files that would be mates by their names, such as mouse_1 and mouse_2, keep their numbers.
        numbered = set[str]()
        for group in _named_alike(rest):
            numbered.update(file.name for _, file in group)
            self._check_unrelated(group)
        for file in rest:
            self._add_single(file, keeps_number=file.name in numbered and not holds_lone_mates(file.name))

    def _pair_alike(self, files: Sequence[FileInfo]) -> Sequence[FileInfo]:
        """Take files with the same reads' names, and return those that are in no unit yet."""
        if self.heads[files[0].name].has_telling_names and self._with_barcodes(files):
            return []
        return self._by_reads_alone(self._by_both_names(files))

    def _with_barcodes(self, files: Sequence[FileInfo]) -> bool:
        """Make a unit of these files, if some hold indexes or UMIs, and one or two the reads themselves."""
        lengths = sorted((self.heads[file.name].longest for file in files), reverse=True)
        limit = 0
        if len(files) > 2 and lengths[2] <= min(_LONGEST_BARCODE, 0.7 * lengths[1]):
            limit = lengths[2]
        if len(files) > 1 and lengths[1] <= _LONGEST_LONE_BARCODE and lengths[0] >= _SHORTEST_LONE_READ:
            limit = lengths[1]
        short = [file for file in files if self.heads[file.name].longest <= limit]
        reads = [file for file in files if file not in short]
        if not short or not reads or len(set(map(folder_of, files))) > 1:
            return False
        if len(reads) == 1:
            name = next((name for name in mate_names(reads[0].name) if name.lane), None)
            self.units.append(Unit(reads, *((name.lane, name.rest) if name else (stem_of(reads[0].name),))))
        elif self._by_reads_alone(self._by_both_names(reads)):
            self.units += (Unit([file], stem_of(file.name)) for file in files)
            return True
        barcodes = [file for file in short if not self.heads[file.name].is_constant]
        self.indexes += (file for file in short if file not in barcodes)
        self.units[-1] = replace(self.units[-1], barcodes=barcodes[0] if barcodes else None)
        if barcodes[1:]:
            names = " and ".join(file.name for file in barcodes)
            self.doubts.append(f"{names} all seem to hold UMIs or barcodes, and a lane can have only one.")
        return True

    def _by_both_names(self, files: Sequence[FileInfo]) -> list[FileInfo]:
        """Among files with the same reads' names, pair those that are named as mates. Returns the others."""
        left = {file.name: file for file in files}
        for group in _named_alike(files):
            group = [(name, file) for name, file in group if file.name in left]
            if len({name.mate for name, _ in group}) < 2 or not self._can_be_mates(group):
                continue
            self._refuse_copies(group)
            members = [file for _, file in group]
            if (
                not self.heads[members[0].name].has_telling_names
                and group[2:]
                and self._with_barcodes(members)
            ):
                left = {name: file for name, file in left.items() if file not in members}
                continue
            by_length = sorted(group, key=lambda named: -self.heads[named[1].name].longest)
            (name, first), (_, second) = sorted(by_length[:2], key=lambda named: named[0].mate)
            self.units.append(
                Unit([first, second], name.lane or folder_of(first).rpartition("/")[2], name.rest)
            )
            for _, file in by_length[2:]:
                cause = f"{file.name} has the same reads' names as the mates {first.name} and {second.name}."
                self.doubts.append(f"{cause} It is too long for their index or their UMIs.")
            for _, file in group:
                del left[file.name]
        return list(left.values())

    def _can_be_mates(self, group: Sequence[tuple[MateName, FileInfo]]) -> bool:
        """Where the reads' names could be any sample's, the files' names must be clear."""
        heads, name = [self.heads[file.name] for _, file in group], group[0][0]
        if all(head.mate for head in heads) and len(heads[0].key) > 1 and heads[0].bases != heads[1].bases:
            return len({head.mate for head in heads}) > 1
        is_clear = name.doubt < 2 or (not name.is_weak and {own.mate for own, _ in group} == {1, 2})
        return is_clear or heads[0].has_telling_names

    def _refuse_copies(self, group: Sequence[tuple[MateName, FileInfo]]) -> None:
        seen: dict[int, FileInfo] = {}
        for name, file in group:
            if (other := seen.setdefault(name.mate, file)) is not file:
                raise same_reads(file, other)

    def _by_reads_alone(self, files: Sequence[FileInfo]) -> Sequence[FileInfo]:
        """Pair two files with the same reads' names, whatever they are called. Returns the others."""
        heads = [self.heads[file.name] for file in files]
        if len(files) < 2 or not heads[0].key:
            return files
        names, mates = " and ".join(file.name for file in files[:10]), {head.mate for head in heads}
        # Trimming shortens a read, so a trimmed copy of a file still starts alike.
        is_copy = all(a[:20] in b or b[:20] in a for a, b in zip(heads[0].bases, heads[1].bases, strict=True))
        is_numbered = len(mates - {0}) == 2
        is_likely = heads[0].has_telling_names and mates == {0} and not is_copy
        if len(files) > 2 or not (is_numbered or is_likely):
            self.doubts.append(f"{names} have the same reads' names, but may not be mates.")
            return files
        files = sorted(files, key=lambda file: self.heads[file.name].mate)
        stems = [stem_of(file.name) for file in files]
        shared = commonprefix(stems)  # noqa: RUF071  # Letter by letter, as is wanted.
        self.units.append(Unit(files, shared.rstrip("._-") or stems[0]))
        return []

    def _check_unrelated(self, group: Sequence[tuple[MateName, FileInfo]]) -> None:
        """Files that are named like mates but have different reads are either broken mates or no mates."""
        (name, first), (other_name, second) = group[:2]
        if name.mate == other_name.mate or holds_lone_mates(first.name) or name.doubt == 1:
            return
        one, other = self.heads[first.name], self.heads[second.name]
        overlap = one.has_telling_names and not set(one.key).isdisjoint(other.key)
        if one.key == other.key or (not overlap and (name.is_weak or (name.doubt and len(group) > 2))):
            return
        if one.mate and other.mate:
            are_mates = one.mate != other.mate
        else:
            origins = {flowcell_lane(h.first_name) or h.first_name.partition(".")[0] for h in (one, other)}
            are_mates = not name.doubt or not (one.key and other.key) or overlap or len(origins) == 1
        if are_mates and not (one.is_interleaved and other.is_interleaved):
            raise out_of_step(first, second, self.heads)
        names = " and ".join(file.name for _, file in group)
        self.doubts.append(f"{names} are named like mates, but hold different reads.")

    def _add_single(self, file: FileInfo, *, keeps_number: bool) -> None:
        head, name = self.heads[file.name], None if keeps_number else likely_mate_name(file.name)
        if name and not (holds_lone_mates(file.name) or head.is_interleaved):
            if name.mate == 1:
                self.first_mates.append(file)
            elif not name.doubt or head.mate == 2 or not head.key:
                cause = "it holds second mates, and no file holds the first."
                raise InputError(file.path, f"{cause} Add that file, or list this one in samples.csv.")
            else:
                self.doubts.append(f"{file.name} may hold second mates, but no file holds the first.")
                name = None
        self.units.append(Unit([file], name.lane, name.rest) if name else Unit([file], stem_of(file.name)))


def same_reads(file: FileInfo, other: FileInfo) -> InputError:
    cause = f"it and {other.name} seem to hold the same reads."
    return InputError(file.path, f"{cause} Remove one, or list the files in samples.csv.")


def _named_alike(files: Sequence[FileInfo]) -> list[list[tuple[MateName, FileInfo]]]:
    """Groups of files whose names differ only in a mate's number: the surest first, each in mates' order."""
    groups = defaultdict(list)
    for file in files:
        for name in mate_names(file.name):
            groups[name.doubt, len(name.rest), folder_of(file), name.lane, name.rest].append((name, file))
    found = (sorted(groups[key], key=lambda named: named[0].mate) for key in sorted(groups))
    return [group for group in found if len(group) > 1]
