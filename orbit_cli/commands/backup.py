"""`orbit constellation backup` and `restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orbit_api.disk.atomic_write import writing_whole
from orbit_api.primitives.errors import InvalidInput, OrbitError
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
    """Save a live Constellation: its ledger at one index, its history and its files. Keep the backup private.

    Example: orbit constellation backup eu-1.backup --constellation 127.0.0.1:7401
    """
    from constellation.journal.backups import Backup

    if file.exists() and not overwrite:
        raise InvalidInput("already exists; choose another name, or give --overwrite", source=str(file))
    with connect.constellation(*options.one_constellation(constellation), timeout_s=600) as client:
        client.status(timeout_s=30)
        try:
            with writing_whole(file) as draft:
                client.backup_to(draft)
                draft.flush()
                image = Backup(Path(draft.name)).image
        except OSError as error:
            raise OrbitError(f"cannot write {file}: {(error.strerror or '').lower()}") from None
    show(f"{image.head.name} backed up to {file}, at index {image.index}")


def restore(
    file: Annotated[Path, Argument(help="A backup.")],
    data_dir: Annotated[Path | None, Option(help="A directory that holds no journal. [default: as for serve]")] = None,
    files_dir: Annotated[Path | None, Option(help="For uploads, results and logs. [default: as for serve]")] = None,
    etcd: Etcd = None,
    etcd_certs: EtcdCerts = None,
    insecure: Insecure = False,
) -> None:
    """Make a journal from a backup, for `orbit constellation serve`. It overwrites nothing.

    Example: orbit constellation restore eu-1.backup --data-dir eu-1
    """
    from constellation.journal.backups import Backup
    from constellation.journal.ca_store import FolderCaStore
    from constellation.journal.history.archive import FolderArchive
    from constellation.journal.opening import open_etcd, restore_into, restored
    from constellation.journal.sqlite import SqliteJournal
    from constellation.server.settings import files_dir_for, usual_data_dir

    members = etcd_members(etcd, etcd_certs)
    if data_dir and members:
        raise InvalidInput("give one of --data-dir and --etcd")
    saved = Backup(file)
    image, name = restored(saved.image.head, saved.image.load(file)), saved.image.head.name
    data_dir = None if members else data_dir or usual_data_dir(name)

    def restore_the_rest() -> None:
        saved.restore_history(FolderArchive(data_dir / "history") if data_dir else journal.archive)
        saved.restore_ca(FolderCaStore(data_dir) if data_dir else journal.ca_store)
        saved.restore_files(files_dir or files_dir_for(name, data_dir))

    if data_dir:
        SqliteJournal(data_dir, name, image, restore_the_rest).close()
    else:
        restore_into(journal := open_etcd(members, etcd_certs, name, "", insecure=insecure), image, restore_the_rest)
    show(f"{name} restored into {data_dir or 'etcd'}")
