"""Match each document with an earlier one that has the same text, or a signature like its own.

Candidates are documents whose signatures agree in a whole band. One band at a time is sorted, so memory holds
a few numbers for each document. The signatures lie in a scratch file.
"""

from __future__ import annotations

import math
import mmap
import secrets
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailrace.sdk.arrays import Array, Ints, follow
from tailrace.sdk.arrow import to_numpy
from tailrace.sdk.threads import map_ordered
from tailrace.words.counting.sorting import ResourceBudget
from tailrace.words.text.measures import halves
from tailrace.words.text.minhash import SIGNATURE_BYTES, agreements, band_keys, match_in_buckets
from tailrace.words.text.strings import Strings

_DOCUMENTS_AT_ONCE = 1 << 15


class Matched(NamedTuple):
    """Documents are numbered in the order in which they were added."""

    matches: Ints  #: An earlier document, or its own number if it has no match.
    is_exact: NDArray[np.bool_]
    clusters: Ints  #: The document at which its chain of matches ends.


class Matcher:
    def __init__(self, similarity: float, budget: ResourceBudget) -> None:
        self._budget, self._least_score = budget, math.ceil(similarity * SIGNATURE_BYTES)
        # With these widths, a pair at the limit shares a band 96 times in 100 or more.
        self._band_bytes = 8 if similarity >= 0.75 else 4
        self._path = budget.scratch / f"{secrets.token_hex(12)}.signatures"
        self._fingerprints, self._has_words = [np.empty((0, 2), np.int64)], [np.empty(0, np.bool_)]
        self.documents = 0

    def add(self, batch: pa.RecordBatch) -> None:
        """Rows of the documents table, with signatures."""
        with self._path.open("ab") as file:
            file.write(Strings.from_arrow(batch["signature"]).content.data)
        self._fingerprints.append(halves(Strings.from_arrow(batch["fingerprint"])))
        self._has_words.append(to_numpy(batch["words"]) > 0)
        self.documents += len(batch)

    def finish(self, first: int = 0) -> Matched:
        """The documents before `first` are only matched against."""
        numbers, matches = np.arange(self.documents), self._first_copies()
        is_exact = matches != numbers
        if not self.documents:
            return Matched(matches, is_exact, matches)
        with self._path.open("rb") as file:
            self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._path.unlink()
        self._signed = np.frombuffer(self._mapped, np.uint8)
        assert len(self._signed) == self.documents * SIGNATURE_BYTES
        scores = np.full(self.documents, self._least_score - 1, np.int16)
        matches[:first], scores[:first] = -1, SIGNATURE_BYTES  # As if they had perfect matches already.
        self._match_bands(np.flatnonzero(~is_exact & np.concatenate(self._has_words)), matches, scores)
        matches[:first], is_exact[:first] = numbers[:first], False
        clusters = follow(matches).copy()
        # The first of a cluster is the one that cleaning keeps, so name that wherever it is similar enough.
        indirect = np.flatnonzero((matches != clusters) & ~is_exact)
        for part in self._parts(len(indirect)):
            documents = indirect[part]
            direct_scores = np.empty(len(documents), np.int64)
            agreements(self._signed, documents, clusters[documents], direct_scores)
            similar = documents[direct_scores >= self._least_score]
            matches[similar] = clusters[similar]
        return Matched(matches, is_exact, clusters)

    def _first_copies(self) -> Ints:
        fingerprints, self._fingerprints = np.concatenate(self._fingerprints), []
        order = np.argsort(fingerprints[:, 0], kind="stable")
        fingerprints, is_new = fingerprints[order], np.ones(len(order), np.bool_)
        is_new[1:] = (fingerprints[1:] != fingerprints[:-1]).any(axis=1)
        firsts = np.empty(len(order), np.int64)
        firsts[order] = order[is_new][np.cumsum(is_new) - 1]
        return firsts

    def _match_bands(self, documents: Ints, matches: Ints, scores: Array) -> None:
        bits = self.documents.bit_length()

        def sorted_keys(start: int) -> Array:
            keys = np.empty(len(documents), np.uint64)
            for part in self._parts(len(documents)):
                band_keys(self._signed, documents[part], start, self._band_bytes, bits, keys[part])
            keys.sort()
            return keys

        starts, threads = range(0, SIGNATURE_BYTES, self._band_bytes), min(4, self._budget.threads)
        for keys in map_ordered(sorted_keys, starts, threads, ahead=1):
            bucket = 0
            for part in self._parts(len(keys)):
                bucket = match_in_buckets(
                    self._signed, keys, part.start, part.stop, bucket, bits, matches, scores
                )

    def _parts(self, count: int) -> Iterator[slice]:
        """Between the parts, signatures that do not fit the memory are handed back to the system's cache."""
        for start in range(0, count, _DOCUMENTS_AT_ONCE):
            yield slice(start, min(count, start + _DOCUMENTS_AT_ONCE))
            if len(self._mapped) > self._budget.memory:
                self._mapped.madvise(mmap.MADV_DONTNEED)
