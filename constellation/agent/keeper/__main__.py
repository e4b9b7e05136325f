"""python -m constellation.agent.keeper HOST_JSON"""

import asyncio
import gc
import json
import sys

from constellation.agent.drivers.spawning import ready_to_spawn
from constellation.agent.host import Host
from constellation.agent.keeper.serve import serve

ready_to_spawn()
gc.freeze()  # Or each full collection would look through all that was imported.
asyncio.run(serve(Host(**json.loads(sys.argv[1]))))
