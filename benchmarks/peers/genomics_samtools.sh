#!/bin/bash
# What `tailrace genomics markdup` replaces. Usage: IN OUT.bam THREADS MEMORY_A_THREAD
set -euo pipefail
samtools fixmate -@"$3" -m -u "$1" - |
    samtools sort -@"$3" -m "$4" -u -T "$2.part" - |
    samtools markdup -@"$3" --write-index - "$2"
samtools flagstat -@"$3" "$2" > "${2%.bam}.flagstat"
