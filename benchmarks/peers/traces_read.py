"""Only read a file of spans, and keep nothing: the floor under any converter.

python traces_read.py FILE
"""

import json
import sys

path = sys.argv[1]
if path.endswith(".csv"):
    from pyarrow import csv

    csv.read_csv(path)
else:
    with open(path, "rb") as file:
        for document in file:
            json.loads(document)
