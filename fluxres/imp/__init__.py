"""The root service, which has the part of Flux's IMP (RFC 15). docs/admin/security.md has more.

It does two things for an instance's owner: it runs a program that root's own files name, and it
starts a job's shell as the user who signed the job.

All that runs as root is in `server`, `config`, `signatures` and `supervisor`.
`client` is for brokers.
"""
