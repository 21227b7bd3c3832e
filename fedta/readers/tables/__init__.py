"""Reading text tables. Polars parses them; these modules decide what the lines and the columns mean.

`layout` finds the header, `table` and `numbers` turn the cells into numbers, `headers` and `clock` choose the time
column, `times` and `clock_text` convert it, `columns` tells signals from labels and counters, and `labels`
reads a label column. `footers` finds the rows' end. `grouping` and `long_tables` divide the rows by person, trial and
channel into `parts`.
"""
