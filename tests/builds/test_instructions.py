import platform

import pytest

from recordio._runtime._platform import PORTABLE
from recordio.example.wire._lists import VECTORISED
from recordio.tfrecord._crc import HARDWARE


@pytest.mark.skipif(platform.machine() not in ("aarch64", "arm64"), reason="needs ARM64")
def test_arm64_uses_neon_and_the_crc_instructions():
    assert (bool(VECTORISED), bool(HARDWARE)) == (not PORTABLE, not PORTABLE)
