"""Work in a Slurm cluster, as the user's own batch jobs.

Each Mission has a folder there, named by its work id, which outlasts the controller's memory of the job:

    mission          the Mission, its submitter and its request's id, on one line
    batch, task      the scripts that Slurm runs
    environment      the few variables that the job's login shell starts with
    job              the job's id, once sbatch has given it
    claim            a link to the id of the one job that may run, made by the first to start. A move that makes it
                     first has won, and then it is `moved:REQUEST:HANDOVER`
    verdict-REQUEST  a link that says whether that move may try for the claim
    arrival          on a copy that cannot start yet: its handover. It is renamed to `arrived`
    gate             a link that says whether that copy was released or discarded
    upload.tar       its upload
    image.sif        its image, while a job of one task runs, and otherwise until it is deleted
    cancelled        who cancelled it
    TASK.run         the node and time at which a task or rank started, then its exit code, end and any stop
    TASK.out, .err   its output
    TASK/            its scratch folder
    TASK.values/     links to its Secrets' files, while it runs

Beside those folders, `values/` has Secrets and ConfigMaps, `incoming/` uploads on their way, and `moved/` notes.
"""
