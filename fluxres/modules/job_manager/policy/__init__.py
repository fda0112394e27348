"""The site's policy: which jobs are accepted, which may start, and in which order."""
