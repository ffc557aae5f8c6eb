"""Only read a file of spans, and keep nothing: the floor under any converter.

python traces_read.py FILE
"""

import gzip
import json
import sys

path = sys.argv[1]
if path.endswith(".csv"):
    from pyarrow import csv

    csv.read_csv(path)
elif path.endswith(".pb"):
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    with open(path, "rb") as file:
        while length := file.read(4):
            TracesData.FromString(file.read(int.from_bytes(length)))
else:
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
        for document in file:
            json.loads(document)
