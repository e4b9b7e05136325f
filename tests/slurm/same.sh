# Each section runs against a real Slurm and against Orbit, in a folder of its own, and must print the same.
# Both have n1 and n2, with 8 CPUs and 16000M each, and n1 has two a100 GPUs. `try` also prints the exit code.
# `fails` prints only that, where Orbit's message says more than Slurm's.

try() { "$@" 2>&1; echo "exit $?"; }
fails() { timeout 20 "$@" >/dev/null 2>&1; echo "exit $? from $*"; }
await() { local end=$((SECONDS + ${PATIENCE:-60})); until "$@"; do ((SECONDS < end)) || { echo "gave up on: $*"; return; }; sleep 0.2; done; }
is_over() { [ -z "$(squeue -h -j "$1" 2>/dev/null)" ] && s=$(sacct -nP -j "$1" -o State,JobName) && [ -n "$s" ] && ! grep -q 'RUNN\|PEND\|REQU\||allocation' <<<"$s"; }
has() { [ "$(squeue -h -j "$1" -o "$2" | sort -u)" = "$3" ]; }
ended() { await is_over "$1"; }
batch() { sbatch --parsable "$@"; }
inside() { j=$(batch -o inside.out "$@") && await has "$j" %i '' && cat inside.out; }

## a script with its directives
cat >job.sh <<'END'
#!/bin/bash
#SBATCH --job-name="two words"   # A comment.
#SBATCH -c 2 --mem=1G
# Other comments and empty lines do not end them.

#SBATCH --time 1:30:00 -o %x-%j.out --comment=note
echo "$SLURM_JOB_NAME|$SLURM_CPUS_PER_TASK|$SLURM_MEM_PER_NODE|$#|$2|$PWD"
#SBATCH -c 7
END
try sbatch -H job.sh one 'a b'
j=$(squeue -h -n 'two words' -o %i)
echo 'echo changed' >job.sh
await has "$j" %r JobHeldUser
squeue -j "$j" -o '%i|%j|%t|%T|%r|%C|%m|%l|%L|%k|%D|%P|%a|%q|%Z|%M|%R'
squeue -j "$j"
squeue -j "$j" -O JobID:10,Name:.12,State,NumCPUs,TimeLimit
scontrol release "$j"; ended "$j"
cat "two words-$j.out"
sacct -j "$j" -o JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode
sacct -j "$j" -X -P -o JobIDRaw,Timelimit,ReqMem,NNodes,ReqCPUS,WorkDir,QOS,User

## flags win over variables and those over directives
printf '#!/bin/sh\n#SBATCH -J line -t 5\necho $SLURM_JOB_NAME\n' >job.sh
inside job.sh
SBATCH_JOB_NAME=variable inside job.sh
SBATCH_JOB_NAME=variable inside -J flag job.sh
printf '#!/bin/sh\necho piped\n' | inside

## the environment
export KEPT='a b
c' OTHER=2
umask 027
inside --wrap 'echo "$KEPT|$OTHER"; umask'
inside --export=NONE --wrap 'echo "$KEPT|$OTHER"'
inside --export=OTHER,NEW=3 --wrap 'echo "$KEPT|$OTHER|$NEW"'
inside --export=ALL,OTHER=4 --wrap 'echo "$KEPT|$OTHER"'

## the variables of a job
inside -N2 -n4 --ntasks-per-node=2 -c2 --mem-per-cpu=100 -J v --wrap 'env | sort | grep -E "^SLURM_(JOB_?ID|JOB_(NAME|NODELIST|NUM_NODES|CPUS_PER_NODE|PARTITION|ACCOUNT|QOS|USER)|N(NODES|TASKS|PROCS|ODELIST|ODEID)|CPUS_|MEM_|TASKS_PER|PROCID|LOCALID|SUBMIT_DIR|CLUSTER_NAME)|^SLURMD_NODENAME"'
inside --gres=gpu:a100:2 --wrap 'echo $CUDA_VISIBLE_DEVICES $SLURM_JOB_GPUS $SLURM_GPUS_ON_NODE $SLURMD_NODENAME $SLURM_TASKS_PER_NODE ${SLURM_NTASKS-unset}'

## output files
mkdir sub; echo in >sub/input
j=$(batch -D sub -J x -i input -o 'o-%x-%u-%7j-%%.txt' -e e.txt --wrap 'cat; echo err >&2'); ended "$j"
grep -r '' sub | sort
echo old >kept; j=$(batch -o kept --open-mode=append --wrap 'echo new'); ended "$j"; cat kept
j=$(batch -o kept --wrap 'echo newer'); ended "$j"; cat kept
j=$(batch --wrap 'echo out; echo err >&2'); ended "$j"; cat "slurm-$j.out"

## exit codes
try sbatch -W -Q --wrap 'exit 3'
try sbatch -W -Q --wrap 'true'
j=$(batch --wrap 'srun sh -c "exit 4"; srun true; exit 5'); ended "$j"
sacct -j "$j" -P -o JobID,JobName,State,ExitCode,DerivedExitCode,NTasks
j=$(batch --wrap 'kill -USR1 $$'); ended "$j"
sacct -j "$j" -P -o JobID,State,ExitCode

## arrays
j=$(batch -H -a 1-7:2%2 --wrap 'echo $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX $SLURM_ARRAY_TASK_STEP; exit $((SLURM_ARRAY_TASK_ID == 5))')
await has "$j" %r JobHeldUser
squeue -j "$j" -o '%i %F %K %t'
squeue -j "$j" -r -o '%i %K'
scancel "${j}_3"
squeue -j "$j" -h -o %i
scontrol release "$j"; ended "$j"
cat slurm-"$j"_*.out
sacct -j "${j}_1,${j}_5,${j}_7" -X -P -o JobID,State,ExitCode | sort

## dependencies
a=$(batch -H --wrap 'exit 1')
b=$(batch -d "afternotok:$a" --wrap 'echo after failure')
c=$(batch -d "afterany:$a:$b" --wrap 'echo after both')
d=$(batch --kill-on-invalid-dep=yes -d "afterok:$a" --wrap 'echo never')
e=$(batch -d "afterok:$a?afterok:$b" --wrap 'echo after either')
await has "$b" %r Dependency
squeue -h -j "$b" -o '%t %r %E'
scontrol release "$a"
for j in $b $c $d $e; do ended "$j"; cat "slurm-$j.out" 2>/dev/null; sacct -nXP -j "$j" -o State; done

## a singleton and matching tasks
a=$(batch -H -J one -a 0-1 --wrap 'echo first $SLURM_ARRAY_TASK_ID >>log-$SLURM_ARRAY_TASK_ID')
b=$(batch -a 0-1 -d "aftercorr:$a" --wrap 'echo second >>log-$SLURM_ARRAY_TASK_ID')
c=$(batch -J one -d singleton --wrap 'grep -c first log-0 log-1')
await has "$c" %r Dependency
scontrol release "$a"; ended "$b"; ended "$c"
cat log-0 log-1 "slurm-$c.out"

## a later start and changes
j=$(batch --begin=now+1hour -t 10 -J before --wrap 'echo ran')
await has "$j" %r BeginTime
try scontrol update JobId="$j" TimeLimit=2-03:00:00 JobName=after Comment='a b'
await has "$j" %r BeginTime
squeue -h -j "$j" -o '%j|%l|%k|%r'
scontrol show job "$j" | grep -oE '\b(JobName|JobState|Reason|TimeLimit|NumCPUs|NumTasks|Partition|Account|WorkDir|StdOut|StdErr|StdIn|Requeue|BatchFlag)=\S*'
scontrol write batch_script "$j" -
try scontrol update JobId="$j" StartTime=now
ended "$j"; cat "slurm-$j.out"

## cancelling
j=$(batch -J gone --wrap 'touch up; sleep 100'); await test -e up
try scancel -n gone; ended "$j"
sacct -j "$j" -P -o JobID,State,ExitCode
grep -c "JOB $j ON n. CANCELLED AT" "slurm-$j.out"
try scancel "$j"
try scancel 99999999
try scancel nonsense
try scancel

## signals
cat >job.sh <<'END'
#!/bin/bash
trap 'echo script' USR1
srun bash -c 'trap "echo task; exit" USR2; touch up; sleep 100 & wait' &
wait; touch woken; wait
END
j=$(batch job.sh); await test -e up
scancel -b -s USR1 "$j"; await test -e woken
scancel --signal=USR2 "$j"; ended "$j"
cat "slurm-$j.out"

## a job that requeues itself
j=$(batch --wrap 'echo run ${SLURM_RESTART_COUNT:-0}; scontrol requeuehold $SLURM_JOB_ID; sleep 100')
await grep -qs CANCELLED "slurm-$j.out"; await has "$j" %T PENDING
grep ^run "slurm-$j.out"
scontrol show job "$j" | grep -oE '\b(JobState|Restarts|Priority)=\S*'
was_requeued() { sacct -nXPD -j "$j" -o State | grep REQUEUED; }
await was_requeued
scancel "$j"

## steps
cat >job.sh <<'END'
#!/bin/bash
srun -l sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURMD_NODENAME $SLURM_STEP_ID $SLURM_NTASKS $SLURM_STEP_TASKS_PER_NODE $SLURM_STEP_NODELIST' | sort
srun -n1 -N1 -w n2 sh -c 'echo $SLURMD_NODENAME $SLURM_NNODES $SLURM_JOB_NUM_NODES $SLURM_JOB_NODELIST'
srun --ntasks-per-node=1 -n2 printenv SLURMD_NODENAME | sort
srun -m cyclic -l printenv SLURMD_NODENAME | sort
echo shared | srun -n2 -l cat | sort
echo first | srun -n2 -l -i0 cat
srun -n2 -o 'task-%t-%s' printenv SLURM_PROCID; grep '' task-*
srun -n2 sh -c 'exit $((SLURM_PROCID * 3))'; echo "exit $?"
srun -n1 -N1 sh -c 'kill -TERM $$' 2>&1 | head -1; echo "exit ${PIPESTATUS[0]}"
srun -n1 -N1 ./missing 2>/dev/null; echo "exit $?"
srun -n5 true 2>&1; echo "exit $?"
srun -N3 true 2>&1 | tail -1; echo "exit ${PIPESTATUS[0]}"
srun -K -n2 sh -c '[ $SLURM_PROCID = 0 ] && exec sleep 100; exit 1' 2>/dev/null; echo "exit $?"
printf '0 echo zero\n1-3 echo %%t %%o\n' >programs; srun -l --multi-prog programs | sort
scontrol show hostnames
END
inside -N2 --ntasks-per-node=2 job.sh

## limits and shared GPUs
ulimit -Sn 777 -Ss 4000
inside --wrap 'ulimit -n; ulimit -s; ulimit -Ss 5000; srun sh -c "ulimit -s; env | grep -c RLIMIT"' | head -4
inside --propagate=STACK --wrap 'ulimit -s; ulimit -n | grep -c 777'
inside --gpus=2 --ntasks-per-gpu=2 --wrap 'srun -l printenv CUDA_VISIBLE_DEVICES | sort'

## steps that share a job
cat >job.sh <<'END'
#!/bin/bash
for name in a b; do
  srun -n1 -c1 --exact --mem=100 --gres=gpu:1 sh -c "touch $name; until [ -e a -a -e b ]; do sleep 0.1; done; echo \$CUDA_VISIBLE_DEVICES | grep -c ," &
done
wait
END
inside -n2 --mem=400 --gres=gpu:2 job.sh

## the variables of a step
cat >job.sh <<'END'
#!/bin/bash
show='echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_NTASKS $SLURM_NNODES $SLURM_NTASKS_PER_NODE $SLURM_TASKS_PER_NODE'
srun -N1 -n1 -c1 -J inner sh -c "$show"
srun -n2 --ntasks-per-node=1 sh -c "$show"
srun -N1 -n1 --preserve-env sh -c "$show"
srun -N1 -n1 sh -c 'echo ${SLURM_SRUN_COMM_HOST:+has a host}'
END
inside -J outer -N2 --ntasks-per-node=2 -c2 job.sh

## the GPUs that each task sees
export seen='echo $SLURM_PROCID ${CUDA_VISIBLE_DEVICES:-0,1}' # Without the variable, it sees both.
inside -n2 --gpus-per-task=1 -N1 --wrap 'srun sh -c "$seen" | sort; srun --gpu-bind=none sh -c "$seen" | sort'
inside -n2 --gpus-per-task=1 -N1 --gpu-bind=none --wrap 'srun sh -c "$seen" | sort'
inside -n2 --gres=gpu:2 -N1 --wrap 'for how in single:1 per_task:1; do srun --gpu-bind=$how sh -c "$seen" | sort; done'
inside --gpus=2 --ntasks-per-gpu=1 --wrap 'srun sh -c "$seen" | sort'

## srun and salloc from outside
try srun -Q -N2 -l sh -c 'echo $SLURMD_NODENAME' | sort
echo typed | try srun -Q -J piped cat
try srun -Q -w n2 sh -c 'exit 7'
try salloc -Q -N2 sh -c 'echo $SLURM_JOB_NODELIST; srun printenv SLURMD_NODENAME | sort; exit 2'
is_known() { j=$(sacct -nXP --name piped -o JobID) && [ -n "$j" ]; }
await is_known; ended "$j"
sacct -P -j "$j" -o JobID,JobName,State,ExitCode

## nodes and partitions
is_idle() { [ -z "$(squeue -h)" ]; }
await is_idle
sinfo
sinfo -s
sinfo -N
sinfo -h -o '%P %c %m %D %N'
sinfo -N -o '%N|%G|%C|%T'
sinfo -O NodeList:6,CPUs:.4,Gres
sinfo -p none
scontrol show node n1 | grep -oE '\b(NodeName|CPUTot|CPUAlloc|RealMemory|State|Gres|Partitions)=\S*'
scontrol show partition | grep -oE '\b(PartitionName|Default|Nodes|TotalCPUs|TotalNodes|State|MaxTime)=\S*'
scontrol show hostnames 'a[08-10],b,c[1,3]'
scontrol show hostlist n1,n2,n4,gpu
scontrol show config | grep -E '^ClusterName'

## choosing nodes
inside -w n2 --wrap 'echo $SLURM_JOB_NODELIST'
inside -x n1 --wrap 'echo $SLURM_JOB_NODELIST'
inside -w n2 --exclusive --wrap 'echo $SLURM_CPUS_ON_NODE'
inside -n12 --wrap 'echo $SLURM_JOB_NUM_NODES $SLURM_NTASKS'
try sbatch -H -M peer -J far --wrap true
try sbatch -H -M peer -J far --parsable --wrap true
squeue -M peer -n far -o %j
scancel -M peer -n far

## what other tools ask
j=$(batch -H -N2 --ntasks-per-node=2 -c2 --wrap true)
await has "$j" %r JobHeldUser
squeue -j "$j" -O MinCpus,NTPerNode,SCT,MinTime,Network,Reboot,tres-bind
scontrol show job "$j" | grep -oE '\b(MinCPUsNode|NtasksPerN:B:S:C|SuspendTime)=\S*'
echo "words without a key: $(scontrol -o show job "$j" | tr ' ' '\n' | grep . | grep -vc =)"
try squeue -h -j ''
try squeue -h -u ''
scancel "$j"; ended "$j"
try squeue -h -j "$j"
sacct -j "$j" -XP -o TotalCPU,UserCPU,SystemCPU
wishes='--sockets-per-node=1 --cores-per-socket=1 --ntasks-per-socket=2 --ntasks-per-core=2 --mem-bind=local'
j=$(batch -H -a 1-3% --gres=gpu:1 --gres-flags=enforce-binding $wishes --wrap true); squeue -h -j "$j" -o %K; scancel "$j"
try sinfo -h -t down -o %N
try sinfo -h -t down -o '%R|%D|%c|%m|%T|%G|%C|%f|%E'
try sinfo -T
try scontrol show hostnames ''
try scontrol show lic
sacctmgr show qos format=Name,MaxJobsPerUser,MaxSubmitJobsPerUser,MaxTRESPerJob,MinTRES,GrpCPUs,GrpMemory
sacctmgr -P show assoc user="$(id -un)" account=lab format=Acct,ParentName

## bad input
try sbatch --bogus
try sbatch -Z
try sbatch -J
try sbatch </dev/null
for flags in '-c 99' '-N 3' '--mem=1T' '--gres=gpu:3' '--gres=fpga:1' '-p none' '-w n9' '-C none' '-t soon' '--mem=much' \
  '-a 3-1' '-d often:1' '--begin=never' '-n 0' '--signal=LOUD' '--open-mode=x' '--mem=1 --mem-per-cpu=1'; do
  fails sbatch $flags --wrap true
done
echo 'echo no first line' >a; fails sbatch a
printf '#!/bin/sh\r\necho\r\n' >b; fails sbatch b
printf '#!/bin/sh\n#SBATCH --bogus\n' >c; fails sbatch c
printf '#!/bin/sh\n#SBATCH -c 1 stray\n' >d; fails sbatch d
fails sbatch missing
fails srun -c 99 true
try srun
try squeue -j 99999999
try squeue -j x
fails squeue -t sleepy
try scontrol show job 99999999
try scontrol show node n9
fails scontrol hold 99999999
try sacct -j 99999999 -o JobID
fails sacct -o Nonsense
