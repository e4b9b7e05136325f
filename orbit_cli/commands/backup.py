"""`orbit constellation backup` and `restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orbit_api.disk.atomic_write import save
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.output import show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client
from orbit_cli.flags.server_options import Etcd, EtcdCerts, Insecure, etcd_members


@as_client
def backup(
    file: Annotated[Path, Argument(help="Where to write it.")],
    constellation: options.Constellation = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Save a live Constellation's ledger, as it is at one index. The file holds Payloads' environments.

    Example: orbit constellation backup eu-1.backup --constellation 127.0.0.1:7401
    """
    from constellation.journal.image import Image

    if file.exists() and not overwrite:
        raise InvalidInput("already exists; choose another name, or give --overwrite", source=str(file))
    with connect.constellation(*options.one_constellation(constellation), timeout_s=600) as client:
        client.status(timeout_s=30)
        data = client.backup()
    image = Image.from_bytes(data, "the Constellation's answer")
    save(file, data, private=True)
    show(f"{image.head.name} backed up to {file}, at index {image.index}")


def restore(
    file: Annotated[Path, Argument(help="A backup.")],
    data_dir: Annotated[Path | None, Option(help="A directory that holds no journal.")] = None,
    etcd: Etcd = None,
    etcd_certs: EtcdCerts = None,
    insecure: Insecure = False,
) -> None:
    """Make a journal from a backup, for `orbit constellation serve`. It overwrites nothing.

    Example: orbit constellation restore eu-1.backup --data-dir eu-1
    """
    from constellation.journal.opening import open_etcd, read_backup, restore_into
    from constellation.journal.sqlite import SqliteJournal

    members = etcd_members(etcd, etcd_certs)
    if bool(data_dir) == bool(members):
        raise InvalidInput("give one of --data-dir and --etcd")
    image = read_backup(file)
    if data_dir:
        SqliteJournal(data_dir, image.head.name, restoring=image).close()
    else:
        restore_into(open_etcd(members, etcd_certs, image.head.name, "", insecure=insecure), image)
    show(f"{image.head.name} restored into {data_dir or 'etcd'}")
