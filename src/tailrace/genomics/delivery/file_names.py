"""What the names that sequencers, providers and trimmers give their files suggest."""

from __future__ import annotations

import re
from dataclasses import dataclass

from tailrace.genomics.readers.names import stem_of

_END = r"(?=[._-]|$)"
# The ways to say which mate a file holds, the surest first. Trimmomatic adds P for paired and U for unpaired.
_MATE_TOKENS = [
    re.compile(rf"[._-](?i:R|read_?|mate_?|end_?)(?P<mate>[1-4])(?P<fate>[PU]?){_END}"),
    re.compile(
        rf"(?:^|[._-])(?P<mate>forward|reverse|fwd|rev|left|right|[FR])(?P<fate>){_END}", re.IGNORECASE
    ),
    re.compile(rf"(?:^R?|[._-]|(?<=[a-z0-9])R)(?P<mate>[1-4])(?P<fate>[PU]?){_END}"),
]
_WORDS = {"forward": 1, "fwd": 1, "left": 1, "f": 1, "reverse": 2, "rev": 2, "right": 2, "r": 2}
# Trim Galore repeats the mate's number at the end.
_REPEATED_NUMBER = re.compile(r"(?<=_val)_[12]$|(?<=_unpaired)_[12]$")
_LONE_WORD = r"unpaired|singles?|singletons?|orphans?"
_LONE = re.compile(rf"[._-]({_LONE_WORD}){_END}", re.IGNORECASE)
_STEP_WORD = rf"val|trim(med)?|clean(ed)?|filt(ered)?|fastp|cutadapt|paired|raw|qc|sequence|{_LONE_WORD}"
_STEPS = re.compile(rf"[._-]({_STEP_WORD}){_END}", re.IGNORECASE)
_LANE = re.compile(r"(?P<number>_S\d+)?[._-](?:L|lane)(?P<lane>\d{1,3})$", re.IGNORECASE)
# Illumina's number, in NAME_S1_R1_001. In other names, S1 and S2 may well be two samples.
_SAMPLE_NUMBER = re.compile(r"_S\d+$")
_SURE_LANE = re.compile(r"[._-](L00\d|lane\d+)$", re.IGNORECASE)
# As in K9_LIB0001-1A_H22AADSXC_L2, between the sample and the flowcell.
_LIBRARY = re.compile(r"(.+)_([A-Z]{2,}\d{4,}-\d+[A-Za-z][A-Za-z0-9-]*)")
_MINKNOW = re.compile(
    r"(?P<flowcell>[A-Z0-9]+)_(?:pass|fail|skip)(?:_(?P<alias>.+?))?(?:_[0-9a-f]{8}){1,2}_\d+"
)
_BARCODE = re.compile(r"barcode\d+")
# MGI puts the lane before the barcode or the library: V350000001_L01_543.
_MGI_LANE = re.compile(r"(?P<before>.+)_L0(?P<lane>\d)_(?P<after>.+)")
# Reads that matched no barcode or failed the sequencer's filter, at Illumina, MGI, nanopore and PacBio.
_NO_SAMPLES = re.compile(
    r"(^|/)Undetermined(_S0|_L\d|_R[12]|[./])|_L0\d_undecoded[._]"
    r"|(^|/)((fastq|bam)_(fail|skip)|fail|unclassified)/|_pass_unclassified_|(^|/|[0-9a-f]{12}_)unclassified\."
    r"|(^|/)[A-Z0-9]+_(fail|skip)(_[^/]+)?_[0-9a-f]{8}_\d+\.|\.(fail_reads|scraps|unassigned)\."
)
# Names that a tool gives to every sample's file.
_GENERIC = re.compile(
    r"(gex_|atac_)?possorted.*|(hifi_|sub)?reads?|(base)?calls|(un)?aligned.*|merged|sorted|final|out(put)?",
    re.IGNORECASE,
)
_ROLE = re.compile(r"(control|ctrl|blank|ntc|wt|normal|tumou?r)[._-]?\d*", re.IGNORECASE)
#: Words in the name of a file or a folder that tell runs apart, and not samples.
RUN_WORDS = re.compile(
    r"(?<![a-z])((run|lane|flow_?cell|fc|part|chunk|top[_-]?up)[._-]?(\d+|[a-z]\b)|L0\d+|top[_-]?up)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class MateName:
    """A file's name, read as that of a file of mates: `lane`, then the mate's number, then `rest`."""

    lane: str
    mate: int
    rest: str
    doubt: int  #: 0 for R1, 1 for a word such as forward, and 2 for a bare number.
    #: Whether the number could as well be part of a sample's name, as in `day-2` and `IL1R2`.
    is_weak: bool


def mate_names(file_name: str) -> list[MateName]:
    """Every way to read the name as a mate's, the likeliest first."""
    stem, found = _REPEATED_NUMBER.sub("", stem_of(file_name)), []
    for doubt, pattern in enumerate(_MATE_TOKENS):
        for match in reversed(list(pattern.finditer(stem))):
            mate = _WORDS.get(match["mate"].lower()) or int(match["mate"])
            rest = "_unpaired" * (match["fate"] == "U") + stem[match.end() :]
            is_weak = doubt == 2 and match.start() > 0 and match[0][0] not in "._"
            found.append(MateName(stem[: match.start()], mate, rest, doubt, is_weak))
    return found


def likely_mate_name(file_name: str) -> MateName | None:
    """For a file that has no partner: NAME_R1 and anything after it, or NAME_1 and a trimmer's words."""
    names = [name for name in mate_names(file_name) if name.lane and name.doubt != 1 and not name.is_weak]
    return next(
        (name for name in names if name.mate < 3 and not (name.doubt and without_steps(name.rest))), None
    )


def holds_lone_mates(file_name: str) -> bool:
    """Whether a trimmer named it as the file for reads that lost their mates."""
    return any(map(_LONE.search, [stem_of(file_name), *(name.rest for name in mate_names(file_name))]))


def without_steps(text: str) -> str:
    """Without the words that trimmers add, such as `.clean`."""
    return _STEPS.sub("", text)


@dataclass(frozen=True)
class LaneName:
    sample: str
    library: str = ""
    sample_number: str = ""  #: Illumina's `_S1`.
    is_sure: bool = True  #: Whether what was cut from the name surely names a lane.
    is_code: bool = False  #: Whether `sample` is only the sequencing centre's code.


def read_lane_name(lane: str, rest: str, unit: str) -> LaneName:
    """The sample in the name of a lane. `unit` is the flowcell and lane that its reads' names give."""
    flowcell, _, number = unit.rpartition(".")
    if (mgi := _MGI_LANE.fullmatch(lane)) and mgi["lane"] == number:
        if mgi["before"] != flowcell:
            return LaneName(mgi["before"], sample_number=mgi["after"])
        is_barcode = mgi["after"].isdigit()  # Another flowcell has the same numbers.
        return LaneName(f"{flowcell}_{mgi['after']}" if is_barcode else mgi["after"], is_code=True)
    match = _LANE.search(lane)
    sample = lane[: match.start()] if match else lane
    if not match and re.match(r"_0\d\d(?!\d)", rest):
        sample = _SAMPLE_NUMBER.sub("", lane)
    is_sure = not match or bool(_SURE_LANE.search(lane) or (number and int(match["lane"]) == int(number)))
    library = ""
    # Providers add the flowcell, at times with the letter of its slot in the sequencer.
    if flowcell and (named := re.fullmatch(rf"(.+)[._-][AB]?{re.escape(flowcell)}", sample)):
        sample, is_sure = named[1], True
        if with_library := _LIBRARY.fullmatch(sample):
            sample, library = with_library.groups()
    return LaneName(sample or lane, library, (match and match["number"]) or "", is_sure)


def holds_no_samples_reads(file_name: str) -> bool:
    return bool(_NO_SAMPLES.search(file_name))


def is_generic(sample: str) -> bool:
    return bool(_GENERIC.fullmatch(sample))


def is_barcode(sample: str) -> bool:
    return bool(_BARCODE.fullmatch(sample))


def is_reused(sample: str) -> bool:
    """Whether a lab is likely to give this name to someone else in its next run."""
    return is_generic(sample) or is_barcode(sample) or bool(_ROLE.fullmatch(sample))


def barcode_folder(file_name: str) -> tuple[str, str] | None:
    """The folders above a barcode's folder, and the barcode."""
    folders = file_name.split("/")[:-1]
    place = next((number for number, folder in enumerate(folders) if is_barcode(folder)), None)
    return None if place is None else ("_".join(folders[:place]), folders[place])


def nanopore_name(file_name: str) -> tuple[str, str] | None:
    """The flowcell and the barcode or alias, perhaps empty, of a file that a nanopore basecaller numbered."""
    stem, (_, barcode) = stem_of(file_name), barcode_folder(file_name) or ("", "")
    if match := _MINKNOW.fullmatch(stem):
        return match["flowcell"], match["alias"] or barcode
    if match := re.fullmatch(r"fastq_runid_([0-9a-f]{8})[0-9a-f]*(_\d+)+", stem):
        return match[1], barcode
    return None
