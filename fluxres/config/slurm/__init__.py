"""`fluxres config from-slurm`: `syntax` reads Slurm's files, and `convert` makes a config."""
