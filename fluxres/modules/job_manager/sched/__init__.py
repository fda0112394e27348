"""The job manager's side of scheduling: RFC 27, the check of each grant, and the process."""
