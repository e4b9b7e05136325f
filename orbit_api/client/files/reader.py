"""Reads files, folders and standard input, whole, before anything is done with them."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from orbit_api.client.files.bundle import Bundle, ManifestFiles
from orbit_api.client.files.documents import Document, read_documents
from orbit_api.client.files.grid import Grid
from orbit_api.client.files.tables import COLUMNS, Table, read_table
from orbit_api.client.files.text import read_text, source_name
from orbit_api.primitives.errors import InvalidInput, quoted

_TABLE_SUFFIXES = (".csv", ".tsv")
DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json")


def read_files(*paths: str | PathLike[str], table: Table | None = None) -> Bundle:
    """Raises InvalidInput, naming the file, place and cause, for the first thing that is wrong.

    A path is a file, a folder (read with its subfolders) or `-`. `table` says what a CSV holds; without it
    the columns decide.
    """
    return _read(paths, table, only_sizes=False)


def read_sizes(*paths: str | PathLike[str]) -> Bundle:
    """Like `read_files`, for a hint. Reads the pods of more kinds, and ignores fields that do not affect placement."""
    return _read(paths, Table.WORKLOAD, only_sizes=True)


def read_submission(*paths: str | PathLike[str]) -> Bundle:
    """Like `read_files`, but also keeps Kubernetes objects as written, and allows them all to be of unknown kinds."""
    return _read(paths, Table.WORKLOAD, only_sizes=False, keeps_manifests=True)


def _read(
    paths: Iterable[str | PathLike[str]], table: Table | None, *, only_sizes: bool, keeps_manifests: bool = False
) -> Bundle:
    bundle = Bundle()
    for path in map(Path, paths):
        unknown = len(bundle.unknown)
        before, texts, documents = len(bundle), list[tuple[str, str]](), list[Document]()
        for file in _files_in(path):
            text, name = read_text(file), source_name(file)
            if grid := _grid(text, file):
                read_table(grid, table, bundle)
            else:
                documents += read_documents(text, name)
                texts += [(name, text)] * keeps_manifests
        objects = list(objects_in(documents))
        are_manifests = bool(objects) and _read_objects(objects, bundle, only_sizes, keeps_manifests)
        if keeps_manifests and are_manifests:
            bundle.manifests.append(
                ManifestFiles(texts, objects, bundle.kinds_and_names()[before:], bundle.unknown[unknown:])
            )
        elif len(bundle) == before and not (only_sizes and documents):
            why = f" ({'; '.join(bundle.notes)})" if bundle.skipped else ""
            raise InvalidInput(f"holds nothing that Orbit can use{why}", source=source_name(path))
    return bundle


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (*_TABLE_SUFFIXES, *DOCUMENT_SUFFIXES)
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )


def _grid(text: str, file: Path) -> Grid | None:
    suffix = file.suffix.lower()
    if suffix in DOCUMENT_SUFFIXES or not text.strip():
        return None
    grid = Grid.find(text, source_name(file), COLUMNS)
    if suffix not in _TABLE_SUFFIXES:
        return grid if grid and {"cpu_milli", "memory_mib"} & set(grid.columns) else None
    if grid is None:
        raise InvalidInput("has no header with the columns name, cpu_milli and memory_mib", source=str(file))
    return grid


def _read_objects(documents: list[Document], bundle: Bundle, only_sizes: bool, generates_names: bool) -> bool:
    """Adds the objects to the bundle, and returns whether all of them are Kubernetes objects."""
    # Imported here, so that reading a table does not wait for pydantic.
    from orbit_api.client.files.native import is_native, read_native
    from orbit_api.client.kubernetes.formats.manifests import Manifest, manifests_in, read_manifests
    from orbit_api.client.kubernetes.formats.sizes import size_manifests

    manifests: list[Manifest] = []
    for document in documents:
        with document.locating():
            if not isinstance(document.value, dict):
                advice = "; only `orbit simulate --timed` reads sacct logs" * str(document.value).startswith("JobID")
                raise InvalidInput(f"is neither a table nor an object with a kind: {quoted(document.value)}{advice}")
            if is_native(document.value):
                bundle.add(read_native(document.value), document.source)
            else:
                manifests += manifests_in(document)
    for manifest in manifests if generates_names else ():
        bundle.generated_names.update(filter(None, [manifest.generate_name()]))
    (size_manifests if only_sizes else read_manifests)(manifests, bundle)
    return not any(is_native(each.value) for each in documents)


def objects_in(documents: list[Document]) -> Iterator[Document]:
    """Yields each object. A document may be one object or a list of objects."""
    for document in documents:
        if isinstance(document.value, list):
            yield from (document.child(position) for position in range(len(document.value)))
        else:
            yield document
