"""The least that a reader of a makeflow log can do: split each line and track the jobs' durations."""

import json
import sys

started, durations = {}, []
with open(sys.argv[1]) as log:
    for line in log:
        if line[0] == "#":
            continue
        fields = line.split()
        if fields[2] == "1":
            started[fields[1]] = int(fields[0])
        elif fields[2] == "2":
            durations.append(int(fields[0]) - started.pop(fields[1]))
print(json.dumps({"complete": len(durations), "mean_seconds": sum(durations) / len(durations) / 1e6}))
