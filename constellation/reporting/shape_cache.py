"""The nodes as summaries tell of them, kept from one summary to the next so that each costs only what has changed."""

from collections.abc import Mapping
from typing import NamedTuple

from constellation.reporting.node_classes import NodeKind, sort_nodes
from constellation.reporting.shape_groups import Patchwork, Spot
from orbit_api import limits
from orbit_api.model.node import Node
from orbit_api.rules.fit import Room

_LABEL_BYTES = 16 * limits.KIB
_EMPTY_SHAPES = 24


class Site(NamedTuple):
    node: Node
    room: Room


class Survey:
    def __init__(self) -> None:
        self._sites: dict[str, Site] = {}
        self._views: dict[int, View] = {}

    @property
    def node_count(self) -> int:
        return len(self._sites)

    def update(self, sites: Mapping[str, Site | None], *, is_whole: bool) -> None:
        """None is a node that has gone, and so is one that a whole list leaves out."""
        gone = dict.fromkeys(self._sites.keys() - sites.keys()) if is_whole else {}
        for name, after in {**gone, **sites}.items():
            if (before := self._sites.get(name)) == after:
                continue
            if after:
                self._sites[name] = after
            else:
                del self._sites[name]
            self._views = {shrink: view for shrink, view in self._views.items() if view.follow(name, before, after)}

    def view(self, shrink: int) -> "View":
        """With 1/`shrink` of the full detail."""
        if shrink not in self._views:
            self._views[shrink] = View(self._sites, shrink)
        return self._views[shrink]


class View:
    """The nodes' kinds, and their shapes now and when empty. Those that cannot be patched are made afresh."""

    def __init__(self, sites: Mapping[str, Site], shrink: int) -> None:
        self._sites = sites
        self._shrink = shrink
        nodes = [site.node for site in sites.values() if site.node.schedulable]
        self.sorting = sort_nodes(nodes, limits.SHAPES // shrink, _LABEL_BYTES // shrink)
        self._free: Patchwork | None = None
        self._empty: Patchwork | None = None

    @property
    def free(self) -> Patchwork:
        if self._free is None:
            spots = {name: (kind, self._sites[name].room) for name, kind in self.sorting.kinds.items()}
            self._free = Patchwork(spots, limits.SHAPES // self._shrink)
        return self._free

    @property
    def empty(self) -> Patchwork:
        if self._empty is None:
            kinds = self.sorting.kinds
            spots = {name: (kind, Room.of(self._sites[name].node.allocatable)) for name, kind in kinds.items()}
            self._empty = Patchwork(spots, max(_EMPTY_SHAPES // self._shrink, len(set(kinds.values()))))
        return self._empty

    def follow(self, name: str, before: Site | None, after: Site | None) -> bool:
        """False if the nodes must be sorted afresh."""
        was = now = self.sorting.kinds.get(name)
        if not (before and after and before.node == after.node):
            if not self.sorting.follow(name, after.node if after and after.node.schedulable else None):
                return False
            now = self.sorting.kinds.get(name)
            if self._empty and not self._empty.patch(name, _when_empty(was, before), _when_empty(now, after)):
                self._empty = None
        spots = was and before and (was, before.room), now and after and (now, after.room)
        if self._free and not self._free.patch(name, *spots):
            self._free = None
        return True


def _when_empty(kind: NodeKind | None, site: Site | None) -> Spot | None:
    return (kind, Room.of(site.node.allocatable)) if kind and site else None
