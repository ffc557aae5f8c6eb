"""Only inflate a gzip file, with the library that Tailrace uses: words_inflate.py FILE"""

import sys

from isal import igzip

with igzip.open(sys.argv[1]) as file:
    while file.read(1 << 20):
        pass
