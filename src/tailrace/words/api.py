"""The functions behind `tailrace words`."""

from __future__ import annotations

from collections.abc import Iterable

from tailrace.sdk import Summary, UsageError
from tailrace.sdk.direct import as_locations
from tailrace.sdk.lazy import lazy
from tailrace.sdk.meter import Meter
from tailrace.sdk.storage.locations import PathLike, locate
from tailrace.words.clean.pipeline import CleanOptions
from tailrace.words.finding.results import Duplicates, Matches, Overlap
from tailrace.words.options import WordsOptions
from tailrace.words.profiles.answers import Comparison, WordCount
from tailrace.words.profiles.summary import open_profile

# These load numba and Arrow, which `--help` must not wait for.
_profile_corpus = lazy("tailrace.words.direct:profile_corpus")
_merge_into = lazy("tailrace.words.direct:merge_into")
_compare_profiles = lazy("tailrace.words.profiles.drift:compare_profiles")
_most_common_words = lazy("tailrace.words.profiles.queries:most_common_words")
_look_up = lazy("tailrace.words.profiles.queries:look_up")
_open_rereader = lazy("tailrace.words.finding.opening:open_rereader")
_find_phrase = lazy("tailrace.words.finding.phrases:find_phrase")
_find_duplicates = lazy("tailrace.words.finding.copies:find_duplicates")
_find_near_duplicates = lazy("tailrace.words.finding.near_copies:find_near_duplicates")
_find_contained = lazy("tailrace.words.finding.leaks:find_contained")
_clean_corpus = lazy("tailrace.words.clean.direct:clean_corpus")
_find_shared = lazy("tailrace.words.finding.copies:find_shared")


def profile(
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: WordsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Count the words of files, folders, globs or URLs into the folder `output`.

    After an error, nothing is written. An earlier profile there is replaced; other files are kept.
    """
    return _profile_corpus(as_locations(inputs), locate(output), options or WordsOptions(), meter)


def merge(
    profiles: Iterable[PathLike] | PathLike,
    output: PathLike,
    options: WordsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Summary:
    """Add stored profiles into the folder `output`, which may be one of them.

    A profile that another of them holds already is not added again. Of the options, `top_ngrams`,
    `near_duplicates`, `kit_output`, `accept`, `threads` and `memory` apply.
    """
    opened = [open_profile(path) for path in as_locations(profiles)]
    return _merge_into(opened, locate(output), options or WordsOptions(), meter)


def compare(
    before: PathLike,
    after: PathLike,
    limit: int = 20,
    options: WordsOptions | None = None,
    *,
    meter: Meter | None = None,
) -> Comparison:
    """The divergence of two stored profiles, and up to `limit` each of new, lost and shifted words.

    Of the options, `accept`, `threads` and `memory` apply.
    """
    profiles = open_profile(before), open_profile(after)
    return _compare_profiles(*profiles, _checked(limit), options or WordsOptions(), meter or Meter())


def top(
    profile: PathLike, limit: int = 20, *, group: str | None = None, ngrams: bool = False
) -> list[WordCount]:
    """A stored profile's most common words, those of one group, or its most common phrases."""
    return _most_common_words(open_profile(profile), _checked(limit), group, ngrams=ngrams)


def lookup(profile: PathLike, words: Iterable[str] | str, *, group: str | None = None) -> list[WordCount]:
    """The counts of words, which are first put through the profile's tokenizer."""
    return _look_up(open_profile(profile), [words] if isinstance(words, str) else list(words), group)


def find(
    profile: PathLike,
    phrase: str,
    limit: int | None = 20,
    options: WordsOptions | None = None,
    *,
    source: Iterable[PathLike] | PathLike | None = None,
    meter: Meter | None = None,
) -> Matches:
    """The first `limit` documents that hold a word or a phrase, or all of them if `limit` is None.

    It reads the profile's files again. `source` names them if they have moved, or if the profile does not
    record them; `options` then says how to read them. Otherwise only its `accept` and `threads` apply.
    """
    options = options or WordsOptions()
    reader = _open_rereader(profile, source, options, meter or Meter())
    return _find_phrase(reader, phrase, _checked(limit), options.accept)


def duplicates(
    profile: PathLike,
    limit: int | None = 10,
    options: WordsOptions | None = None,
    *,
    each: int | None = 5,
    exact: bool = False,
    source: Iterable[PathLike] | PathLike | None = None,
    meter: Meter | None = None,
) -> Duplicates:
    """The `limit` largest groups of near-duplicates, or with `exact` of equal texts, each up to `each`.

    None stands for all. `source` and `options` are as for `find`.
    The option `near_duplicates` sets the similarity.
    """
    options = options or WordsOptions()
    reader = _open_rereader(profile, source, options, meter or Meter())
    if exact:
        return _find_duplicates(reader, _checked(limit), _checked(each))
    return _find_near_duplicates(reader, _checked(limit), _checked(each), options)


def shared(
    first: PathLike,
    second: PathLike,
    limit: int | None = 20,
    options: WordsOptions | None = None,
    *,
    each: int | None = 5,
    exact: bool = False,
    source: Iterable[PathLike] | PathLike | None = None,
    second_source: Iterable[PathLike] | PathLike | None = None,
    meter: Meter | None = None,
) -> Overlap:
    """How many of the first profile's texts are inside the second's, and where `limit` of them are in each.

    With `exact`, only equal texts count. The other arguments are as for `duplicates`.
    """
    options, meter = options or WordsOptions(), meter or Meter()
    readers = [_open_rereader(*side, options, meter) for side in ((first, source), (second, second_source))]
    return (_find_shared if exact else _find_contained)(*readers, _checked(limit), _checked(each), options)


def clean(
    profile: PathLike,
    output: PathLike,
    options: CleanOptions | None = None,
    *,
    against: Iterable[PathLike] | PathLike = (),
    source: Iterable[PathLike] | PathLike | None = None,
    meter: Meter | None = None,
) -> Summary:
    """Write a profile's corpus to `output/clean`, without its duplicates, near-duplicates and leaks.

    Copies of the documents of the profiles in `against` are removed too, by their signatures alone.
    `source` names the corpus if it has moved.
    """
    return _clean_corpus(
        profile, locate(output), as_locations(against), source, options or CleanOptions(), meter
    )


def _checked(limit: int | None) -> int | None:
    if limit is not None and limit < 1:
        raise UsageError(f"the number to list must be at least 1, not {limit}.")
    return limit
