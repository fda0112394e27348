"""The command line, with one file for each command.

A command's file has a docstring, which is its help, an EXAMPLE, `configure(parser)` and
`run(args)`. It may have NOTES, the rare cases, for its man page and the reference. `commands.py`
lists the files. Only the file of the command that was typed is imported, so queries start fast.
"""
