"""The read groups of the output. An id belongs to one sample and one lane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tailrace.genomics.delivery.read_names import flowcell_lane, lane_prefix
from tailrace.genomics.delivery.samples import Lane
from tailrace.genomics.delivery.traits import names_a_sample
from tailrace.genomics.readers.files import open_reads
from tailrace.genomics.readers.names import kind_of
from tailrace.genomics.readers.streams import is_pipe
from tailrace.genomics.records.batches import Reads, Records, as_array
from tailrace.genomics.records.columns import Column
from tailrace.genomics.records.editing import names_of, rebuilt, tag_set, tags_of, without_tags
from tailrace.genomics.records.header import value_of, with_values
from tailrace.genomics.records.tags import rename_ids
from tailrace.genomics.runtime import Runtime
from tailrace.sdk import InputError
from tailrace.sdk.arrays import Ints
from tailrace.sdk.errors import shown
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import COPY_BYTES, Location
from tailrace.sdk.text import open_utf8

#: Names that suggest more lanes than this only look like a sequencer's.
_MOST_LANES = 256
_GROUP_TAG = tag_set(["RG"])


def with_read_groups(reads: Reads, sample: str, lane: Lane, path: Location, runtime: Runtime) -> Reads:
    """For reads that are about to be aligned. If the header gets one @RG line, the aligner tags them."""
    if reads.header.of_kind("RG") and not lane.read_group:
        return relabelled(reads, sample, lane)
    first = lane.traits.first_name
    prefixes = [lane_prefix(first)] if flowcell_lane(first) and not lane.read_group else []
    if prefixes and not is_pipe(path):
        prefixes = _lane_prefixes(path, prefixes, runtime)
    units = list(map(flowcell_lane, prefixes))
    lines = [_new_line(sample, lane, unit) for unit in units or [lane.traits.unit * bool(lane.read_group)]]
    batches = reads.batches
    if len(set(lines)) > 1:
        batches = (_tagged(batch, lines, _lane_numbers(batch, prefixes)) for batch in batches)
    elif prefixes and is_pipe(path):
        batches = _in_one_lane(reads, prefixes[0])
    return replace(reads, header=reads.header.without("RG").plus(*dict.fromkeys(lines)), batches=batches)


def relabelled(reads: Reads, sample: str, lane: Lane) -> Reads:
    """Keep a file's own read groups, under the sample, library and ids that the delivery gives them."""

    def changed(line: str) -> str:
        keeps_sample = names_a_sample(value_of(line, "SM")) and not lane.is_listed
        return with_values(
            line,
            ID=lane.new_ids.get(value_of(line, "ID") or "", ""),
            SM="" if keeps_sample else sample,
            LB=lane.library,
            PL=lane.platform or ("" if value_of(line, "PL") else lane.traits.platform),
        )

    lines = [changed(line) if line.startswith("@RG") else line for line in reads.header.lines]
    header = replace(reads.header, lines=lines)
    return replace(reads, header=header, batches=_renamed(reads.batches, lane.new_ids))


def in_new_group(reads: Reads, sample: str, lane: Lane) -> Reads:
    """For aligned reads that have no read group."""
    line = with_values(_new_line(sample, lane, ""), PU=lane.traits.unit)
    batches = (_tagged(batch, [line], np.zeros(len(batch), np.int64)) for batch in reads.batches)
    return replace(reads, header=reads.header.plus(line), batches=batches)


def _new_line(sample: str, lane: Lane, unit: str) -> str:
    platform = lane.platform or lane.traits.platform or ("" if lane.traits.preset else "ILLUMINA")
    # bwa and minimap2 read a backslash in the id as an escape.
    name = lane.group_id(sample, unit).replace("\\", "/")
    return with_values("@RG", ID=name, SM=sample, LB=lane.library or sample, PL=platform, PU=unit)


def _renamed(batches: Iterator[Records], new_ids: Mapping[str, str]) -> Iterator[Records]:
    renamed = {("RG", old): value_of(with_values("@RG", ID=new), "ID") or "" for old, new in new_ids.items()}
    return (rename_ids(batch, renamed) for batch in batches) if renamed else batches


def _tagged(batch: Records, lines: Sequence[str], numbers: Ints) -> Records:
    """Give each record the id of the line that its number names."""
    tags = [f"RGZ{value_of(line, 'ID')}\0".encode(errors="surrogateescape") for line in lines]
    column = Column.packed(as_array(b"".join(tags)), np.array(list(map(len, tags))))
    return rebuilt(batch, tags=[without_tags(tags_of(batch), _GROUP_TAG), column[numbers]])


def _lane_numbers(batch: Records, prefixes: Sequence[str]) -> Ints:
    """A read whose name gives no lane counts to the first."""
    names, numbers = names_of(batch), np.zeros(len(batch), np.int64)
    for number, prefix in enumerate(map(str.encode, prefixes)):
        numbers[names.before(len(prefix)).equals(prefix)] = number
    return numbers


def _other_lanes(batch: Records, known: Sequence[str]) -> Iterator[str]:
    names, is_other = names_of(batch), np.ones(len(batch), np.bool_)
    for prefix in map(str.encode, known):
        is_other &= ~names.before(len(prefix)).equals(prefix)
    return filter(None, (lane_prefix(batch.name(row)) for row in np.flatnonzero(is_other).tolist()))


def _in_one_lane(reads: Reads, prefix: str) -> Iterator[Records]:
    for batch in reads.batches:
        if other := next(_other_lanes(batch, [prefix]), None):
            cause = f"it holds reads of several lanes, whose names start {shown(prefix)} and {shown(other)}."
            advice = "A pipe cannot be searched for them beforehand. Name a file, or set --read-group."
            raise InputError(reads.source, f"{cause} {advice}")
        yield batch


def _lane_prefixes(path: Location, known: Sequence[str], runtime: Runtime) -> list[str]:
    """The header comes before the reads, so the whole file is searched for lanes first."""
    found = dict.fromkeys(known)
    if kind_of(path.name) != "fastq":
        with open_reads([path], replace(runtime, meter=Meter())) as reads:
            for batch in reads.batches:
                found |= dict.fromkeys(_other_lanes(batch, list(found)))
                if len(found) > _MOST_LANES:
                    return []
        return list(found)
    # Searching the text is many times as fast as parsing it.
    with open_utf8(path, encoding=runtime.encoding) as text:
        while block := text.read(COPY_BYTES):
            block = b"\n" + block + text.readline(COPY_BYTES)
            unknown = re.compile(rb"\n@(?!%s)(\S+)" % b"|".join(re.escape(key.encode()) for key in found))
            names = (name.decode(errors="replace") for name in unknown.findall(block))
            found |= dict.fromkeys(filter(None, map(lane_prefix, names)))
            if len(found) > _MOST_LANES:
                return []
    return list(found)
