"""In a nested instance, on rank 0: follows the allocation that the instance lives in."""
