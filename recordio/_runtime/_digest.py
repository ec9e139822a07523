"""The hash behind fingerprints and derived file names. Stored files depend on it."""


def hex_digest(data: bytes | memoryview, length: int) -> str:
    import hashlib  # It loads OpenSSL, which reading in order does not need.

    return hashlib.sha256(data).hexdigest()[:length]
