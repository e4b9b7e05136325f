site_name: Orbit
theme:
  name: readthedocs
  highlightjs: false
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
# The examples are tested in this order, and later pages use the servers that earlier ones start.
nav:
  - index.md
  - Getting started:
      - getting-started/one-machine.md
      - getting-started/more-machines.md
      - getting-started/fleet.md
  - Run work:
      - guides/run-a-job.md
      - guides/uploads-and-results.md
      - guides/images.md
      - guides/secrets.md
      - guides/batch.md
      - guides/from-slurm.md
      - guides/python.md
      - guides/services.md
      - guides/autoscaling.md
  - Run a cluster:
      - guides/nodes.md
      - guides/machine-room.md
      - guides/share-a-cluster.md
      - guides/history.md
      - guides/planning.md
  - Use several clusters:
      - guides/send-to-a-fleet.md
      - guides/hints-and-budgets.md
      - guides/kubernetes-clusters.md
      - guides/slurm-clusters.md
      - guides/moves.md
  - Operate Orbit:
      - guides/deploying.md
      - guides/security.md
      - guides/reliability.md
      - guides/monitoring.md
      - guides/upgrading.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/conventions.md
      - reference/states.md
      - reference/files.md
      - reference/manifests.md
      - reference/grpc.md
      - reference/limits.md
      - reference/performance.md
  - Design:
      - design/architecture.md
      - design/ledger.md
      - design/scheduling.md
      - design/handovers.md
      - design/testing.md
