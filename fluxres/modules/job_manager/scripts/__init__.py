"""The site's scripts around each job: the prolog before it, the epilog and housekeeping after."""
