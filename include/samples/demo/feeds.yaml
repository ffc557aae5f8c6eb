
# The demo's feeds. `crawl` reads a dated tree in place, and pipelines/long_words.py is chained after it.
# `last_three_days` adds up its datasets.
feeds:
  crawl:
    pipeline: words
    input: samples/crawl/{date:%Y/%m/%d}
  long_words:
    after: crawl
  last_three_days:
    pipeline: words
    after: crawl
    window: 3
checks:
  crawl:
    - {figure: documents, min: 100}
