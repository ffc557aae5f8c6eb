"""The stages: `count` takes files, `merge` takes ranges of keys if there are many, and `write` the rest.

A roll-up has the one stage `roll_up`.
"""
