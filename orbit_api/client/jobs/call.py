"""The script that an Executor's task runs on its node. It is uploaded with the work, and needs only cloudpickle.

FOLDER holds the function, a file of arguments for each task, and the caller's import path. The script writes OUTCOME.
"""

import json
import os
import sys
import traceback
from pathlib import Path

FOLDER = ".orbit-call"
OUTCOME = f"{FOLDER}/outcome"


def main() -> int:
    """Makes the task's calls. Writes their results to OUTCOME, with the exception and traceback if a call raised."""
    folder = Path(FOLDER).absolute()
    (outcome := Path(OUTCOME).absolute()).unlink(missing_ok=True)  # Remove an earlier attempt's outcome.
    sys.path[:1] = [str(Path.cwd())]
    sys.path += [each for each in json.loads((folder / "path").read_bytes()) if each not in sys.path]
    import cloudpickle

    results, failure, text = [], b"", ""
    try:
        function = cloudpickle.loads((folder / "function").read_bytes())
        for arguments, keywords in cloudpickle.loads((folder / os.environ["JOB_COMPLETION_INDEX"]).read_bytes()):
            results.append(cloudpickle.dumps(function(*arguments, **keywords)))
    except BaseException as error:
        print(text := traceback.format_exc(), file=sys.stderr)
        try:
            failure = cloudpickle.dumps(error)
        except Exception:
            failure = b""
    outcome.write_bytes(cloudpickle.dumps((results, failure, text)))
    return int(bool(text))


if __name__ == "__main__":
    sys.exit(main())
