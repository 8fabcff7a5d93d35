"""Users' tables: logs and references as instruments, spreadsheets and people save them.

`reader.read_table` is the entry point. Errors name the line in the file.
"""
