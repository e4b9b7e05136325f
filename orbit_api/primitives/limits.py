"""Every limit on what Orbit accepts. `docs/reference/limits.md` lists them for users."""

KIB = 1024
MIB = 1024 * KIB

NAME_LENGTH = 253
LABEL_KEY_LENGTH = 317  # As in Kubernetes: a 253-character prefix, a slash and 63 more.
ID_LENGTH = 128
LABELS = 256
RULES = 64  # Taints, tolerations, affinity terms, requirements in a term, GPU models, spreads.
LABEL_VALUES = 1024
RESOURCE_KINDS = 64
GPUS_PER_NODE = 256
MODULES = 256
PAYLOADS = 64
PORTS = 256  # Per Module.
STOP_DELAY_S = 3600
PAST_VERSIONS = 10
PAST_VERSION_BYTES = 2 * MIB  # Memory for one Mission's past versions. The latest is kept whatever its size.
CAPSULES_PER_MISSION = 50_000
ARRAY_TASKS = 1_000_000  # Task indexes must be below this.
INDEXES_LENGTH = 64 * KIB  # The length of an array's indexes as text.
DEPENDENCIES = 1000
JOB_TEXT_LENGTH = 1024  # The length of a job's name or comment.
PATH_LENGTH = 4096
STEP_TASKS = 100_000
STEPS_AT_ONCE = 512  # In one job.
STEPS_KEPT = 100  # How many of a job's latest steps are kept in listings and history.
TASKS_A_SESSION = 255  # A log frame names its source in one byte, and one value is reserved for task ends.
TUNNELS_PER_CAPSULE = 256
LISTED_JOB_IDS = 100_000  # Per JobFilter. Also limits its names, users and teams.
UNSENT_NOTICES = 10_000
DURATION_S = 366 * 86400
SCALING_WINDOW_S = 3600
RUNS_PER_NODE = 2000
LINEAGES_LEFT = 16  # The other ledgers in which an agent remembers its position.
REASON_LENGTH = 400

OBJECT_BYTES = 512 * KIB
PAGE_BYTES = MIB  # A page may exceed this by one object and stay far below gRPC's 4 MiB.
BATCH_OBJECTS = 1000

FILE_BYTES = 512 * MIB
LOGGED_JOBS = 5_000_000
NESTING = 64
ALIASED_VALUES = 1_000_000

SUMMARY_BYTES = 64 * KIB
QUESTION_BYTES = 256 * KIB
SHAPES = 64
POOLS = 256
LABEL_TABLE_BYTES = 4 * MIB  # Unpacked.
ARRIVALS = 5000  # Kinds of pod, in one report.
CONTEXT_LENGTH = 1024
TEAMS = 10_000
TEAMS_IN_METRICS = 1000
CONSTELLATIONS = 20_000
INTENTS = 100_000
INTENT_BYTES = 128 * MIB

REQUEST_IDS = 100_000
RECEIPT_BYTES = 64 * MIB
WATCH_EVENTS = 100_000
WATCH_BYTES = 128 * MIB
JOURNAL_BACKLOG_BYTES = 64 * MIB  # Writers wait while this much is on its way to the journal.
CACHE_BYTES = 16 * MIB  # Per cache.
FINISHED_MISSIONS = 100_000
# Ended tasks whose capsules a ledger keeps. Older tasks keep one bit there, and the rest is in history.
ENDED_TASKS = 2000
REMEMBERED_USERS = 50_000  # Users whose turns and run times a scheduler keeps.
LOG_READS_PER_NODE = 1024
LOG_READS = 10_000
LOG_WAIT_S = 10

MESSAGE_BYTES = 4 * MIB
CALLS_AT_ONCE = 1000  # Per method, unless the method has its own limit.
WATCHERS = 256
QUEUE_LISTINGS = 16  # At once. Each holds a copy of the queue's order.
PAGES_AT_ONCE = 32  # A Constellation's web pages that are being rendered or are waiting to be.
HISTORY_READS = 16  # At once.
COPIES_AT_ONCE = 16  # Dry runs and backups, each of which holds a copy of the ledger.
STALLED_STREAM_S = 30.0
PROCESSES = 16  # Processes that serve one Constellation.

NODES = 100_000
MISSIONS = 1_000_000
CAPSULES = 2_000_000
POLICIES = 10_000  # Per kind, per team.

ARCHIVE_BYTES = 4 * 1024 * MIB  # The size of an upload, a capsule's results, or a copy.
ARCHIVE_ENTRIES = 500_000
PATH_DEPTH = 200
FILE_PART_BYTES = 2 * MIB
INPUT_BYTES = 256 * KIB  # In one write.
SESSIONS_PER_CAPSULE = 32
SESSION_SILENCE_S = 60.0
PROVISION_BYTES = 3 * MIB  # From Secrets and ConfigMaps, for one capsule.
TRANSFERS_AT_ONCE = 64  # Calls that each hold a part of a file.
TOKENS = 1000
REFUSED_TOKENS_A_MINUTE = 10  # From one address.
DOWNTIMES = 100
