# This workspace's settings. Every line below is an example; docs/operating.md lists them all.
# The environment wins over this file: TAILRACE_TIMEZONE, TAILRACE_WORDS__DOC_COLUMN.

# timezone: Europe/Zurich
# landing: /data/incoming
# published: s3://lab/published
# allowed_roots: [/data/exports]
# require_success: true
# max_days_without_data: {words: 2}

# Read files where they lie, and hold back a day that looks wrong. See docs/feeds.md and docs/checks.md.
# feeds:
#   news:
#     pipeline: words
#     input: /data/crawl/{date:%Y/%m/%d}/news-*.parquet
# checks:
#   news:
#     - {figure: documents, min: 100}

# A pipeline's options, for the runs that have no form.
# words:
#   doc_column: text
# genomics:
#   reference: /data/genomes/GRCh38.fa
