"""`fluxres R`: tools for R and JGF documents that need no instance."""
