"""Act on a decision: fetch, run the stages, check and publish. Also what people and upkeep do to versions."""
