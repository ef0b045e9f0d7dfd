"""Turns users' tables into events in the order in which they happened.

`backtest` and the file readers share all of it. A table goes through four steps.

1. `layouts` looks at its header and first rows, and decides which column holds which field.
2. `column_map` reads those columns, a batch at a time.
3. `timing` works out when each label became known, and stops if the table shows that it cannot.
4. `schedule` plays the events as written if that is in time order, and else sorts them.

`result_columns` then puts the intervals next to the rows that they came from.
"""
