"""Reading and writing files of reads. Every format is turned into, or made from, BAM records."""
