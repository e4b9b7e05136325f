"""Reads the files that flags name, and gives their objects a team and an upload."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from orbit_cli.display.output import note

if TYPE_CHECKING:
    from orbit_api.client.files.bundle import Bundle
    from orbit_api.client.files.tables import Table
    from orbit_api.client.files.upload import Upload
    from orbit_api.model.proposals import Spec


def specs_in(files: Sequence[Path], team: str = "", table: "Table | None" = None) -> list["Spec"]:
    """Reads the files whole, and prints their warnings."""
    from orbit_api.client.files.reader import read_files

    return specs_of(read_files(*files, table=table), team)


def specs_of(bundle: "Bundle", team: str) -> list["Spec"]:
    """Prints the bundle's warnings."""
    for line in bundle.notes:
        note(line)
    return in_team(bundle.specs, team)


def in_team(specs: list["Spec"], team: str) -> list["Spec"]:
    """Moves the objects of the team `default` into `team`."""
    from orbit_api.model.keys import DEFAULT_TEAM

    if not team:
        return specs
    return [
        replace(spec, team=team) if getattr(spec, "team", None) == DEFAULT_TEAM else spec  # type: ignore[arg-type]
        for spec in specs
    ]


def with_upload(specs: list["Spec"], digest: str) -> list["Spec"]:
    """Gives the upload to every Module that runs a command."""
    from orbit_api.model.mission import Mission

    return [
        replace(spec, modules=tuple(replace(each, upload=digest) if each.runs else each for each in spec.modules))
        if isinstance(spec, Mission)
        else spec
        for spec in specs
    ]


def upload_of(folder: Path) -> "Upload":
    """Packs the folder, and says how many files were left out."""
    from orbit_api.client.files.upload import Upload

    if (upload := Upload(folder)).left_out:
        note(f"--upload {upload.left_out}")
    return upload
