"""A DEFLATE compressor that is made for reads."""
