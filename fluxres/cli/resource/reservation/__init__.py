"""`fluxres resource reservation`: nodes for named users between two times."""
