"""What is refused before the work, since it would mix, double or lose reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tailrace.genomics.delivery.grouping import Grouping
from tailrace.genomics.delivery.read_names import Head, fingerprints_of
from tailrace.genomics.delivery.samples import Lane, Sample
from tailrace.genomics.delivery.sheet import sheet_text
from tailrace.genomics.delivery.traits import Traits
from tailrace.sdk import InputError
from tailrace.sdk.errors import one_line, shown
from tailrace.sdk.storage.locations import FileInfo

_GUESSES_LISTED = 20
_SHEET_ROWS_SHOWN = 400


def refuse_repeats(
    samples: Sequence[Sample], heads: Mapping[str, Head], traits: Mapping[str, Traits]
) -> None:
    """A lane that came twice: under two names, in two formats, or alone and within a joined file."""
    owners: dict[str, FileInfo] = {}
    for file in (part[0] for sample in samples for lane in sample.lanes for part in lane.parts):
        head = heads.get(file.name)
        for key in fingerprints_of(head.key, head.bases) if head else traits[file.name].fingerprints:
            if (other := owners.setdefault(key, file)) is not file:
                raise _delivered_twice(file, other, f"both hold the read {shown(key.split()[0], 100)}")
    for sample in samples:
        # A sorted file starts with other reads than the FASTQ file that it was made from.
        raw = {(lane.traits.unit, lane.library): lane for lane in sample.lanes if lane.kind == "fastq"}
        for lane in (lane for lane in sample.lanes if lane.traits.reference_id and lane.traits.unit):
            if twin := raw.get((lane.traits.unit, lane.library)):
                cause = f"both hold lane {shown(lane.traits.unit)} of {shown(sample.name)}"
                raise _delivered_twice(lane.files[0], twin.files[0], cause)


def _delivered_twice(file: FileInfo, other: FileInfo, evidence: str) -> InputError:
    cause = f"it and {one_line(other.name)} {evidence}, so the same reads were delivered twice."
    return InputError(file.path, f"{cause} Remove one of them.")


def refuse_guesses(grouping: Grouping, folder: object) -> None:
    """The error ends with a sample sheet that keeps the files apart."""
    if guesses := list(dict.fromkeys(grouping.guesses))[:_GUESSES_LISTED]:
        rows = sheet_text(grouping.samples).split("\n")
        more = [f"... and {len(rows) - _SHEET_ROWS_SHOWN:,} more rows"] if rows[_SHEET_ROWS_SHOWN:] else []
        advice = "Correct this sheet, which keeps them apart, and save it as samples.csv beside the reads:"
        cause = " ".join(["it is not clear which files are one sample.", *map(one_line, guesses), advice])
        raise InputError(folder, "\n".join([cause, *rows[:_SHEET_ROWS_SHOWN], *more]))


def refuse_missing_mates(samples: Sequence[Sample], first_mates: Sequence[FileInfo]) -> None:
    """A run of single reads names its files R1 too, so the other lanes must show that mates are missing."""
    lanes = [(sample, lane) for sample in samples for lane in sample.lanes]
    paired = [(sample, lane) for sample, lane in lanes if lane.parts[0][1:]]
    for sample, lane in (entry for entry in lanes if entry[1].files[0] in first_mates):
        for owner, other in paired:
            if owner is sample or _flowcell(lane) == _flowcell(other):
                cause = f"its file of second mates (R2) is missing. {one_line(other.files[0].name)} has one."
                advice = "Add it. If these are single reads, list the files in samples.csv."
                raise InputError(lane.files[0].path, f"{cause} {advice}")


def _flowcell(lane: Lane) -> str:
    return lane.traits.unit.rpartition(".")[0]


def refuse_mixed_files(samples: Sequence[Sample]) -> None:
    for lane in (lane for sample in samples for lane in sample.lanes if not lane.is_listed):
        if len(names := lane.traits.samples) > 1:
            cause = f"its read groups name {len(names)} samples ({', '.join(map(shown, names[:5]))})."
            advice = "Split it with `samtools split`. If they are one sample, list the file in samples.csv."
            raise InputError(lane.files[0].path, f"{cause} {advice}")


def refuse_other_references(samples: Sequence[Sample], reference: Mapping[str, int] | None) -> None:
    """`reference` has the contigs of the option `reference`, if it is set."""
    for sample in samples:
        aligned = {lane.traits.reference_id: lane for lane in sample.lanes if lane.traits.contigs}
        is_joined = any(lane.traits.first_name and not lane.traits.contigs for lane in sample.lanes)
        earlier = [("the reference", reference, is_joined)] if reference else []
        for lane in aligned.values():
            contigs = dict(lane.traits.contigs)
            for name, others, is_strict in earlier:
                if difference := _difference(contigs, others, name, is_strict):
                    advice = (
                        "Align all reads to one reference. `tailrace genomics align` takes a BAM file too."
                    )
                    cause = f"it is aligned to another reference: {difference}."
                    raise InputError(lane.files[0].path, f"{cause} {advice}")
            earlier.append((one_line(lane.files[0].name), contigs, True))


def _difference(own: Mapping[str, int], others: Mapping[str, int], name: str, is_strict: bool) -> str:
    """One may lack contigs of the other, such as decoys. If both go into one file, only one of them may."""
    for contig, length in own.items():
        if others.get(contig, length) != length:
            return f"contig {shown(contig)} has {length:,} bases here, and {others[contig]:,} in {name}"
    only_own, only_others = [c for c in own if c not in others], [c for c in others if c not in own]
    if (
        only_own
        and only_others
        and (is_strict or 2 * sum(map(own.__getitem__, only_own)) > sum(own.values()))
    ):
        return f"it has the contig {shown(only_own[0])}, where {name} has {shown(only_others[0])}"
    return ""
