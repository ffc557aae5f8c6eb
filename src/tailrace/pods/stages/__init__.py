"""The steps of a run: plan the shards, check the lists, write the YAML and sum up."""
