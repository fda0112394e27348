"""The command line, with one file for each command.

A command's file has a docstring, which is its help, an EXAMPLE, `configure(parser)` and
`run(args)`. `commands.py` lists the files. Only the file of the command that was typed is
imported, so that queries start fast.
"""
