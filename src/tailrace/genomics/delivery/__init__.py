"""Work out the samples, lanes and mates in a folder of reads."""
