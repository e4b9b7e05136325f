version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # The files sit under orbit_api/ so that protoc's Python imports need no patching.
    - PACKAGE_DIRECTORY_MATCH
    # The services are named for what they are: FleetPlane and Constellation.
    - SERVICE_SUFFIX
breaking:
  use:
    - WIRE_JSON
