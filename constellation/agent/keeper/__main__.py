"""python -m constellation.agent.keeper HOST_JSON"""

import asyncio
import gc
import json
import sys

from constellation.agent.drivers.spawning import ready_to_spawn
from constellation.agent.host import Host
from constellation.agent.keeper.serve import serve

ready_to_spawn()
gc.freeze()  # Otherwise each full collection would scan everything that was imported.
asyncio.run(serve(Host(**json.loads(sys.argv[1]))))
