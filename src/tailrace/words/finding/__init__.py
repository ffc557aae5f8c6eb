"""From a finding in a profile to its documents, by reading the profile's sources again."""
