"""Files of reads: BAM, SAM, CRAM and FASTQ, as they are read and written."""
