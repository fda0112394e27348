"""Reads and checks an instance's configuration.

`table` merges the TOML files and --conf settings into one table, which `check` holds to the schema.
`site` turns that table and the files that it names into a `Site`, with the help of one module for
each table. `reread` does it all again for `config reload`.
"""
