"""Write files of reads, and their indexes."""
