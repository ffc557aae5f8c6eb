"""Where each unit's counts are kept: in the feed's cache, or for a direct command in its work folder.

An entry's name is a hash of its files' checksums and of the options that shape the counts. The entry holds
that name and a checksum of each of its blocks, so one that was damaged or replaced is noticed and made again.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tailrace.sdk.contract import Json
from tailrace.sdk.storage.atomic import copy_file
from tailrace.sdk.storage.locations import Location, list_files
from tailrace.words.counting.counts_file import KIND, CountsDamaged, CountsFile
from tailrace.words.options import READING_OPTIONS
from tailrace.words.readers.formats import ending_of
from tailrace.words.stages.units import Unit, WordsJob, describer_of, split_file
from tailrace.words.text.tokenizer import unicode_version
from tailrace.words.text.tokens import token_counter

#: Raise it when the same bytes and options would give other counts.
_COUNTING_VERSION = 4
_ENTRY_NAME = re.compile(r"(?P<key>[0-9a-f]+)-\d+-of-(?P<parts>\d+)\.counts")


class CountsCache:
    def __init__(self, job: WordsJob) -> None:
        self._job, options, tokens = job, job.options, token_counter(job)
        describer = describer_of(job)
        self._rules = [
            _COUNTING_VERSION,
            KIND,
            unicode_version(options.tokenizer),
            options.model_dump(include={*READING_OPTIONS, "tokenizer", "ngrams"}),
            tokens and [tokens.sha256, tokens.library_version],
            [describer.signs, describer.test_sets and describer.test_sets.sha256],
        ]
        self._skipping = [options.skip_bad_files, options.skip_bad_records]

    def _key(self, unit: Unit) -> str:
        inputs = self._job.inputs
        files = [(inputs[file].checksum or file, ending_of(inputs[file].name)) for file, _, _ in unit]
        return hashlib.sha256(json.dumps([self._rules, files]).encode()).hexdigest()[:40]

    def path(self, unit: Unit) -> Location:
        name = f"{self._key(unit)}-{unit[0].part}-of-{unit[0].parts}.counts"
        return (self._job.cache or self._job.work) / name

    def unverified_path(self, unit: Unit) -> Location:
        """Where a part's counts wait until its whole file has been checked against its checksum."""
        return self._job.work / self.path(unit).name

    def label(self, unit: Unit, has_set_aside: bool) -> Json:
        """What an entry says of itself. If nothing was set aside, it is good whatever the skip options."""
        return {"name": self.path(unit).name, "skipping": self._skipping if has_set_aside else None}

    def open(self, unit: Unit) -> CountsFile | None:
        """None if the entry is missing, damaged, or not of this unit."""
        with suppress(CountsDamaged):
            file = CountsFile(self.path(unit))
            if file.about["name"] == file.path.name and file.about["skipping"] in (None, self._skipping):
                return file
        return None

    def find(self, unit: Unit) -> list[Unit] | None:
        """The units in which the cache holds these whole files' counts, if it holds them all."""
        for parts in sorted(self._listed_parts.get(self._key(unit), ())):
            units = [unit] if parts == 1 else split_file(unit[0].file, parts)
            if all(map(self.open, units)):
                for found in units:
                    _mark_as_used(self.path(found))
                return units
        return None

    @cached_property
    def _listed_parts(self) -> dict[str, set[int]]:
        parts = defaultdict(set)
        for file in list_files(self._job.cache, recursive=False) if self._job.cache else ():
            if match := _ENTRY_NAME.fullmatch(file.name):
                parts[match["key"]].add(int(match["parts"]))
        return parts

    def admit(self, unit: Unit) -> None:
        """Copy a part's counts into the cache, now that its file has been checked."""
        if self.unverified_path(unit).exists():  # Otherwise the part will be counted again.
            copy_file(self.unverified_path(unit), self.path(unit))


def _mark_as_used(path: Location) -> None:
    """A full cache loses its least recently changed files first. Objects cannot be touched cheaply."""
    if isinstance(path, Path):
        with suppress(OSError):
            os.utime(path)
