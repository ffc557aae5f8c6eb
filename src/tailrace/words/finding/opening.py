"""Prepare to read a profile's sources again, from where it recorded them or from where they are now."""

from __future__ import annotations

from collections.abc import Iterable

from tailrace.sdk.direct import as_locations
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import PathLike
from tailrace.words.direct import find_corpus
from tailrace.words.finding.rereading import Rereader
from tailrace.words.options import READING_OPTIONS, WordsOptions
from tailrace.words.profiles.sources import Sources, describe_corpus, sources_of
from tailrace.words.profiles.summary import open_profile


def open_rereader(
    path: PathLike, source: Iterable[PathLike] | PathLike | None, options: WordsOptions, meter: Meter
) -> Rereader:
    profile = open_profile(path)
    sources = sources_of(profile)
    if source:
        recorded = sources.corpora[0].options if sources.corpora else {}
        given = options.model_dump(include=options.model_fields_set & set(READING_OPTIONS))
        reading = WordsOptions.parse(recorded | given)
        files = find_corpus(as_locations(source), profile.folder, reading).files
        sources = Sources(corpora=[describe_corpus(files, reading, profile.summary.bad_files)])
    return Rereader(profile, sources, options.budget()[0], meter, is_trusted=not source)
