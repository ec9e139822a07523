"""Looking into and copying ArrayRecord files."""

from __future__ import annotations

from recordio.arrayrecord._libraries import KINDS
from recordio.arrayrecord._tables import HEADER, SIGNATURE
from recordio.containers._upkeep import Upkeep

_NAMES = {bytes([kind]): name for name, kind in KINDS.items()}


class ArrayRecordUpkeep(Upkeep):
    def compression(self, file: int) -> str:
        """That of the first chunk."""
        at = len(SIGNATURE) + HEADER
        return _NAMES.get(self._locations[file].head[at : at + 1], "none")

    def _compression_of_copy(self, target: str) -> str:
        return self.compression(0)
