"""An all-reduce across two machines over TLS, started by each MPI's own `mpiexec`."""

import subprocess

import pytest

from orbit_cli.demo.processes import ORBIT, Server
from orbit_cli.slurm.programs import write_programs
from tests.harness.lab import ROOT, program
from tests.harness.machines import HEAD, Namespace, connect

SOURCE = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank, size, sum;
    char host[64];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    printf("rank %d of %d on %s: %d\n", rank, size, host, sum);
    return MPI_Finalize();
}
"""
# Only what this test's own machines need: they share a kernel and two cores, and have no name server.
MPIEXEC = {
    "mpich": "UCX_TLS=tcp,self FI_PROVIDER=tcp mpiexec -iface eth0",
    "openmpi": "mpiexec --allow-run-as-root --bind-to none --mca pml ob1 --mca btl tcp,self",
}


@pytest.mark.slow
@pytest.mark.parametrize("mpi", MPIEXEC)
def test_mpiexec_runs_an_all_reduce_across_two_nodes(lab, tmp_path, mpi):
    home = ROOT / ".tools" / mpi
    program(home / "bin" / "mpiexec")
    (tmp_path / "sum.c").write_text(SOURCE)
    flags = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lmpi"]
    subprocess.run([program("cc"), "sum.c", "-o", "sum", *flags], cwd=tmp_path, check=True)
    write_programs(tmp_path / "bin")
    head, *workers = (Namespace(lab, name) for name in ("head", "w1", "w2"))
    connect(head, *workers)
    variables = lab.environment | {"PATH": f"{tmp_path}/bin:{home}/bin:{lab.environment['PATH']}"}

    def start(machine, *words):
        server = Server(list(map(str, words)), tmp_path / f"{machine.name}.log", [*machine.enter, *ORBIT])
        lab.adopt(server.process)
        return server

    def run(*words):
        done = subprocess.run([*head.enter, *words], env=variables, cwd=tmp_path, capture_output=True, timeout=120)
        assert not done.returncode, [done.stderr, *(each.read_text() for each in tmp_path.glob("out"))]
        return done.stdout.decode().strip()

    data = "--data-dir", tmp_path / "head"
    start(head, "constellation", "serve", "--name", "lab", "--listen", f"{HEAD}:7401", *data).await_event("listening")
    token = run(*ORBIT, "token", "create", "--role", "node", *data)
    for each in workers:
        own = "--data-dir", tmp_path / "agents" / each.name, "--work-dir", tmp_path, "--user", "root", "--cpu", 2
        start(each, "node", "run", "--constellation", f"{HEAD}:7401", "--token", token, *own).await_event("joined")
    run(
        *ORBIT,
        "login",
        f"{HEAD}:7401",
        "--token",
        run(*ORBIT, "token", "create", "--role", "operator", "--name", "root", *data),
    )
    run("sbatch", "--wait", "-N2", "--ntasks-per-node=2", "-o", "out", "--wrap", f"{MPIEXEC[mpi]} ./sum")
    said = sorted(each for each in (tmp_path / "out").read_text().splitlines() if each.startswith("rank"))
    assert said == [f"rank {rank} of 4 on w{rank // 2 + 1}: 6" for rank in range(4)]
