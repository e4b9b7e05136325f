"""Unix accounts that only a test's own processes know."""

import grp
import os

GID = 65534
GROUP = grp.getgrgid(GID).gr_name
UIDS = {"ada": 4201, "bob": 4202, "eve": 4203}  # Only the test's own processes know them. Eve is in no group.
ACCOUNTS = f"""
import pwd
known = [(name, "x", uid, uid if name == "eve" else {GID}, "", "/", "/bin/sh") for name, uid in {UIDS}.items()]
def lookup(real, position):
    return lambda key: next((pwd.struct_passwd(each) for each in known if each[position] == key), None) or real(key)
pwd.getpwnam, pwd.getpwuid = lookup(pwd.getpwnam, 0), lookup(pwd.getpwuid, 2)
"""


def as_account(name):
    """It may read all that root may, so that it can run this checkout."""
    reading = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
    return "setpriv", f"--reuid={UIDS[name]}", f"--regid={GID}", "--clear-groups", *reading


def make_accounts(folder):
    """Each gets a home in the folder. A process knows them if the folder is on its PYTHONPATH."""
    (folder / "sitecustomize.py").write_text(ACCOUNTS)
    for name, uid in UIDS.items():
        (folder / name).mkdir()
        os.chown(folder / name, uid, GID)
