"""Reads what a site has written (TOML, R, JGF) into one checked value, before anything starts."""
