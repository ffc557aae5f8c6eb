"""The word rule's characters, for the peers."""

import string

PUNCTUATION = string.punctuation
OTHER_SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace() and chr(code) != " "]
