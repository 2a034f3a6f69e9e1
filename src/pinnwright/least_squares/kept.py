"""What is made for each site, kept for as long as the tiles round that site stay."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import numpy as np

from pinnwright.geometry.tiles import Tile
from pinnwright.least_squares.carved import Carved, Owners
from pinnwright.least_squares.carving import Site
from pinnwright.linalg.least_squares import keep_to

Item = TypeVar("Item")


class Kept(Generic[Item]):
    """With `finer`, the sites have that many more points along each line."""

    def __init__(self, finer: int = 0):
        self._finer = finer
        self._tiles: set[Tile] = set()
        self._items: dict[Owners, list[Item]] = {}

    def update(
        self, carved: Carved, make: Callable[[list[Site]], Iterable[tuple[Site, Item]]], deadline: float
    ) -> list[Item]:
        """The items of all the sites of these tiles. `make` gives those of some new sites, each with its own."""
        tiles = set(carved.tiles)
        items = defaultdict(list, {key: [*own] for key, own in self._items.items() if tiles.issuperset(key)})
        for found in carved.sites(np.array([tile not in self._tiles for tile in carved.tiles]), self._finer):
            owners = {id(site): key for key, site in found}
            for site, item in make([site for _, site in found if len(site.points)]):
                items[owners[id(site)]].append(item)
            keep_to(deadline)
        self._tiles, self._items = tiles, items
        return list(itertools.chain(*items.values()))
