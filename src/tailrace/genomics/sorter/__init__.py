"""The external sort: runs, their merge by key range, and the duplicates found between the two."""
