"""What a task of an Executor runs on its node. It is sent with the work, and needs only cloudpickle there.

Its folder has the function, a file of arguments for each task, and the caller's import path. It leaves `outcome`.
"""

import json
import os
import sys
import traceback
from pathlib import Path

FOLDER = ".orbit-call"
OUTCOME = f"{FOLDER}/outcome"


def main() -> int:
    """The outcome is a list of results, and the exception that ended them with its traceback, if one did."""
    folder = Path(FOLDER).absolute()
    (outcome := Path(OUTCOME).absolute()).unlink(missing_ok=True)  # An earlier attempt's.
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
