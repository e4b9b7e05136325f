"""Whose work it is, by certificates, and under which Unix account it runs."""

import os

import pytest

from orbit_cli.demo.processes import wait_for

# Accounts that only the test's own processes see, so that the machine's are not changed.
ACCOUNTS = """
import pwd
known = [("ada", "x", 4201, 4201, "", {home!r}, "/bin/sh"), ("backup", "x", 999, 999, "", "/", "/bin/sh")]
def lookup(real, position):
    return lambda key: next((pwd.struct_passwd(each) for each in known if each[position] == key), None) or real(key)
pwd.getpwnam, pwd.getpwuid = lookup(pwd.getpwnam, 0), lookup(pwd.getpwuid, 2)
"""


@pytest.mark.slow
def test_verified_users_run_under_their_own_accounts_and_never_a_system_one(lab, issue, write, shared, monkeypatch):
    (home := shared / "ada").mkdir(mode=0o700)
    os.chown(home, 4201, 4201)
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", ACCOUNTS.format(home=str(home))).parent))
    server = lab.constellation("c", "--certs", issue("constellation", "c"), nodes=0)
    lab.agent("n1", server, "--certs", issue("node", "n1"), "--user-accounts", "--user", "nobody", "--work-dir", shared)
    for user in ("ada", "bob", "backup", "root"):
        lab.orbit(
            "certs",
            "issue",
            lab.directory / user,
            "--ca",
            lab.directory / "ca",
            "--role",
            "team",
            "--name",
            "ml",
            "--user",
            user,
        )

    def by(user, verb, *words, **settings):
        where = ("--constellation", server.address, "--certs", lab.directory / user, "--team", "ml")
        return lab.orbit(verb, *where, *words, LOGNAME="ada", **settings)

    assert by("ada", "run", "--workdir", home, "sh", "-c", "id -u; echo $HOME; touch made").stdout == f"4201\n{home}\n"
    assert (home / "made").stat().st_uid == 4201
    for user in ("bob", "backup", "root"):
        result = by(user, "run", "id", "-u")
        assert (result.stdout, "has no ordinary account" in result.stderr) == ("65534\n", True)

    by("ada", "run", "-d", "--name", "hers", "sleep", "600")
    assert "may not reach into a capsule that runs as ada" in by("bob", "exec", "hers", "id", code=125).stderr
    assert "runs as ada" in by("bob", "cp", "hers:.", lab.directory / "copy", code=1).stderr
    taken_over = by("bob", "get", "mission", "hers", "-o", "yaml").stdout.replace("'600'", "'601'")
    assert "is ada's" in by("bob", "apply", "-f", "-", stdin=taken_over, code=1).stderr
    rows = by("ada", "history").stdout.splitlines()[1:]
    assert [row.split()[2] for row in rows] == ["ada", "bob", "backup", "root"]

    lab.orbit(
        "certs",
        "revoke",
        "--ca",
        lab.directory / "ca",
        "--role",
        "team",
        "--name",
        "ml",
        "--user",
        "bob",
        "--into",
        lab.directory / "ca-constellation-c",
    )
    wait_for(lambda: by("bob", "get", "missions", code=None).returncode, "the revocation to count")
    by("ada", "get", "missions")
