group_column: language
ngrams: 3
top_ngrams: 1000
