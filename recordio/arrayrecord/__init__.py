"""ArrayRecord, the format of Grain. `recordio.Loader` and `recordio.Dataset` read it.

Compressed files, which most are, need the extra `recordio[arrayrecord]`.
"""

from recordio.arrayrecord._writer import Writer

__all__ = ["Writer"]
