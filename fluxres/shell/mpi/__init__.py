"""How the tasks of a job find each other and become one MPI world.

`world` is a job's one way in. MPICH and its kin speak PMI-1 to the shell (`pmi`), and Open MPI
speaks PMIx (`pmix`). Either way the shells share what their tasks published by `exchange`.
"""
