"""python -m constellation.agent.keeper [FOLDER] HOST_JSON

An agent starts it with no folder, and sends it runs. An agent of the first release starts it for each run.
"""

import asyncio
import json
import sys
from pathlib import Path

from constellation.agent.drivers.spawning import ready_to_spawn
from constellation.agent.host import Host
from constellation.agent.keeper.serve import serve

*folders, settings = sys.argv[1:]
ready_to_spawn()
asyncio.run(serve(Host(**json.loads(settings)), Path(folders[0]) if folders else None))
