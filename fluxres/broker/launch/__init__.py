"""`fluxres start`: the processes of a local instance, and their clean end."""
