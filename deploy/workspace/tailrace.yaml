# The settings of the Compose stack. Every service reads this file; docs/operating.md lists the keys.
# The locations and the catalog are set in docker-compose.yaml, which wins over this file.

# timezone: Europe/Zurich
# require_success: true
# queues: {genomics: genomics}
# pools: {traces: heavy}

# Your own pipelines go in pipelines/, beside this file. Workers share no disk, so an input is a URL.
# feeds:
#   news:
#     pipeline: words
#     input: s3://tailrace/crawl/{date}/*.parquet

# A pipeline's options, for the runs that have no form.
# genomics:
#   reference: s3://tailrace/genomes/GRCh38.fa
