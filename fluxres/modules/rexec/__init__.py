"""Runs the commands of `fluxres exec` and `flux exec`, for the instance's owner."""
