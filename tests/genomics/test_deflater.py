import gzip
import zlib

import deflate
import numpy as np
import pytest

from benchmarks.generators.genomics import write_long_reads
from tailrace import genomics
from tailrace.genomics.deflater.blocks import deflate_blocks
from tailrace.genomics.readers.bgzf import BLOCK_BYTES, MAX_BLOCK_BYTES, compress_blocks


def stretch(rng, before):
    """Noise of few or many letters, a run, or a copy from the limits of a match's length and distance."""
    size = int(rng.choice([1, 2, 3, 4, 63, 64, 65, 257, 258, 259, 260, 1024, 5000, 33000]))
    kind = rng.integers(4)
    if kind == 0:
        return rng.integers(0, rng.choice([1, 2, 4, 40, 256]), size, np.uint8).tobytes()
    if kind == 1:
        return rng.geometric(rng.uniform(0.02, 0.7), size).astype(np.uint8).tobytes()
    distance = int(rng.choice([1, 2, 5, 32767, 32768, 32769, rng.integers(1, 40000)]))
    return (before[-distance:] * (size // distance + 1))[:size]


def assert_round_trip(data):
    for number, body in enumerate(deflate_blocks(data, BLOCK_BYTES)):
        block = data[number * BLOCK_BYTES :][:BLOCK_BYTES]
        assert zlib.decompress(body, -15) == block == deflate.deflate_decompress(body, len(block))
        assert body == deflate_blocks(block, BLOCK_BYTES)[0]


def test_any_bytes_inflate_again_and_no_block_depends_on_another():
    rng = np.random.default_rng(5)
    for _ in range(150):
        data, size = b"", int(rng.choice([1, 9, 300, BLOCK_BYTES, BLOCK_BYTES + 1, rng.integers(1, 140_000)]))
        while len(data) < size:
            data += stretch(rng, data)
        assert_round_trip(data[:size])


def test_counts_that_would_need_codes_of_over_15_bits():
    rng, counts = np.random.default_rng(1), [1, 2]
    while len(counts) < 13:
        counts.append(counts[-1] + counts[-2] + 1)
    counts += [1000] * 60
    assert_round_trip(rng.permutation(np.repeat(np.arange(len(counts), dtype=np.uint8), counts)).tobytes())


def test_noise_still_fits_a_block():
    data = np.random.default_rng(2).bytes(3 * BLOCK_BYTES)
    blocks, sizes = compress_blocks(data, 5)
    assert max(sizes) <= MAX_BLOCK_BYTES and gzip.decompress(blocks) == data


@pytest.mark.parametrize("is_long", [False, True])
def test_reads_are_no_larger_than_libdeflate_makes_them(library, tmp_path, is_long):
    if is_long:
        write_long_reads(tmp_path / "long.bam", 40)
    genomics.sort(tmp_path / "long.bam" if is_long else library / "aligned.bam", tmp_path / "sorted.bam")
    data = gzip.decompress((tmp_path / "sorted.bam").read_bytes())
    assert sum(compress_blocks(data, 5)[1]) < sum(compress_blocks(data, 4)[1])  # Level 4 is libdeflate's 5.
