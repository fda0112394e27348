"""The task of an Executor's function: it reads the call from stdin, and writes the outcome out.

Run it with `python -m`. Whatever the function prints goes to stderr, as stdout is for the outcome.
"""

import os
import pickle
import sys
import traceback

import cloudpickle


def main() -> int:
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)
        sys.path[:], call = pickle.loads(sys.stdin.buffer.read())
        try:
            function, args, kwargs = pickle.loads(call)
            status, outcome = 0, cloudpickle.dumps((function(*args, **kwargs), None))
        except BaseException as error:
            status, outcome = 1, _pickled_failure(error)
        out.write(outcome)
    return status


def _pickled_failure(error: BaseException) -> bytes:
    """A traceback cannot be pickled, so its text goes along as a note."""
    text = "".join(traceback.format_exception(error))
    note = f"In job {os.environ.get('FLUXRES_JOB_ID')}:\n{text}"
    try:
        error.add_note(note)
        pickle.loads(data := bytes(cloudpickle.dumps((None, error))))
    except Exception:  # Such as a class whose constructor needs more than its `args`.
        return pickle.dumps((None, RuntimeError(note)))
    return data


if __name__ == "__main__":
    sys.exit(main())
