"""Check whose reads these are, from allele counts and with no list of known sites."""
