#!/bin/bash
# What `tailrace run genomics` replaces. Usage: REFERENCE R1 R2 OUT.bam THREADS MEMORY_A_THREAD
set -euo pipefail
bwa mem -t "$5" -R '@RG\tID:lane\tSM:sample' "$1" "$2" "$3" |
    bash "$(dirname "$0")/genomics_samtools.sh" - "$4" "$5" "$6"
