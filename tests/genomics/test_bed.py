import random

import pytest

from tailrace.genomics.readers.bed import read_bed
from tailrace.sdk.errors import InputError


def test_regions_come_back_however_they_were_saved(tmp_path):
    rng, bed = random.Random(0), tmp_path / "targets.bed"
    for _ in range(200):
        starts = rng.sample(range(10**9), 3)
        regions = [(start, start + rng.randrange(500)) for start in starts]
        separator, quote = rng.choice("\t;, "), rng.choice(["", '"'])
        heads = rng.choice([[], [["CHROM", "Start", "End"]], [["Our panel", "", ""], ["", "", ""]]])
        name = rng.choice([[], ["BRCA1,exon,2;a;b"]]) if separator in "\t " else []
        rows = [*heads, *(["chr1", start, end, *name] for start, end in regions)]
        lines = (separator.join(f"{quote}{cell}{quote}" for cell in row) for row in rows)
        bed.write_bytes(
            rng.choice(["\n", "\r\n", "\r"]).join(lines).encode(rng.choice(["utf-8-sig", "utf-16"]))
        )

        assert read_bed(bed) == {"chr1": regions}


@pytest.mark.parametrize(
    "line", ["chr1\t1 500\t19 000", "chr1\t1,500\t19,000", "chr1\t\t19000", "chr1;1.500;2.000"]
)
def test_an_unclear_number_is_refused(tmp_path, line):
    (bed := tmp_path / "targets.bed").write_text(f"{line}\nchr1\t5\t9\n")

    with pytest.raises(InputError, match="line 1: expected a contig"):
        read_bed(bed)
