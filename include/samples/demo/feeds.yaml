
# The demo's feeds. `crawl` reads a dated tree in place, and pipelines/long_words.py is chained after it.
feeds:
  crawl:
    pipeline: words
    input: samples/crawl/{date:%Y/%m/%d}
  long_words:
    after: crawl
checks:
  crawl:
    - {figure: documents, min: 100}
