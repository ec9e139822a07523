"""Checks and joins the parts of one record, for every reader."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memmove

from recordio.example.wire._bits cimport load32, store32, unlikely

from recordio.errors import CorruptRecordError, TruncatedFileError


cdef inline bint has_magic(const uint8_t* data, size_t words) noexcept nogil:
    cdef uint32_t found = 0
    cdef size_t i
    for i in range(words):  # With no early exit, the compiler compares many words at once.
        found |= -<uint32_t>(load32(data + 4 * i) == MAGIC)
    return found != 0


cdef size_t find_magic(const uint8_t* data, size_t size) noexcept nogil:
    """The first multiple of 4 at which the magic lies, or else `size`."""
    cdef size_t at = 0
    while size - at >= 256 and not has_magic(data + at, 64):
        at += 256
    if size - at < 256 and not has_magic(data + at, (size - at) // 4):
        return size
    while size - at >= 4:
        if load32(data + at) == MAGIC:
            return at
        at += 4
    return size


cdef bint ends_in_parts(const uint8_t* data, size_t size) noexcept nogil:
    """Whether a chain of parts inside `data` ends exactly where it does."""
    cdef size_t last, at = find_magic(data, size)
    while at + HEADER_SIZE <= size:
        last = at
        while at + HEADER_SIZE <= size and load32(data + at) == MAGIC:
            last = at
            at += HEADER_SIZE + padded(load32(data + at + 4) & MAX_SIZE)
        if at == size and load32(data + last + 4) >> FLAG_SHIFT <= LAST_PART:
            return True
        at = last + 4 + find_magic(data + last + 4, size - last - 4)
    return False


cdef inline bint continues_record(const uint8_t* header) noexcept nogil:
    return load32(header) == MAGIC and MIDDLE_PART <= header[7] >> 5 <= LAST_PART


cdef Verdict judge_end(Walk* walk, const uint8_t* after, size_t size, bint at_end) noexcept nogil:
    """Judge a last part by the `size` bytes `after` it, which do not start a record.

    Either its own header is wrong, or the next one is. Only the latter leaves it whole.
    """
    cdef size_t i, alike = 0
    for i in range(min(size, <size_t>4)):
        alike += after[i] == <uint8_t>(MAGIC >> 8 * i)
    if size < HEADER_SIZE:
        return WHOLE if alike >= min(size, <size_t>3) else WRONG_END
    cdef uint32_t word = load32(after + 4)
    cdef size_t span = HEADER_SIZE + padded(word & MAX_SIZE)
    if alike == 4:
        if walk.word % 4 or not continues_record(after):
            return WHOLE
        if size < span + HEADER_SIZE and not at_end:
            walk.ahead = span + HEADER_SIZE
            return NEEDS_MORE
        # The flags of the next two parts agree with each other if this one's is the wrong one.
        if size >= span + HEADER_SIZE and continues_record(after + span):
            return CONTINUED if word >> FLAG_SHIFT == MIDDLE_PART else WHOLE
        return CONTINUED if word >> FLAG_SHIFT == LAST_PART else WHOLE
    if alike == 3:
        return WHOLE
    for i in range(1, 3):  # The next record was torn inside its magic.
        if load32(after + i) == MAGIC and (load32(after) ^ MAGIC) << 8 * (4 - i) == 0:
            return WHOLE
    # A length that leads to the very next magic shows a header. Zeros show nothing.
    if span == HEADER_SIZE or word >> FLAG_SHIFT > FIRST_PART:
        return WRONG_END
    cdef size_t seen = min(size, span + 4), following = find_magic(after, seen)
    if following == seen and seen < span + 4 and not at_end:
        walk.ahead = min(2 * size, span + 4)
        return NEEDS_MORE
    return WHOLE if following == span else WRONG_END


cdef Verdict walk_parts(
    Walk* walk, const uint8_t* data, size_t available, bint at_end, bint wary
) noexcept nogil:
    """Check the record at `data`. `at_end` says that nothing follows the available bytes.

    No checksum guards a length, so it must lead to zeros as padding, and then to another record or
    the end. MXNet never leaves an aligned magic in the data, so one shows a length that has
    swallowed later records. As other writers do leave it, it counts as damage only if the bytes
    around it agree, or if the caller is `wary`.
    """
    cdef const uint8_t* part
    cdef const uint8_t* after
    cdef size_t length, rest
    cdef uint32_t flag
    cdef bint is_last
    cdef Verdict verdict
    walk.ahead = 0
    while True:
        part = data + walk.span
        walk.need = walk.span + HEADER_SIZE
        if available >= walk.span + 4 and load32(part) != MAGIC:
            walk.word = load32(part)
            return BAD_MAGIC
        if available < walk.need:
            return NEEDS_MORE
        walk.word = load32(part + 4)
        flag, length = walk.word >> FLAG_SHIFT, walk.word & MAX_SIZE
        if flag > LAST_PART or (flag >= MIDDLE_PART) != (walk.span != 0):
            return BAD_FLAG
        if walk.span and walk.size + 4 + length > MAX_SIZE:
            return TOO_LONG
        walk.need += padded(length)
        if available < walk.need + (0 if at_end else HEADER_SIZE):
            walk.ahead = HEADER_SIZE
            return NEEDS_MORE
        after, rest = data + walk.need, available - walk.need
        is_last = flag == ONLY_PART or flag == LAST_PART
        if unlikely(not is_last and length % 4):
            if rest < HEADER_SIZE or has_dirty_padding(after - 4, length):
                return UNEVEN_PART
            return SPLIT_BY_SIZE if continues_record(after) else UNEVEN_PART
        if unlikely(find_magic(part + HEADER_SIZE, length) != length):
            if wary or (rest >= 4 and load32(after) != MAGIC):
                return OVERRUN
            if ends_in_parts(part + HEADER_SIZE, padded(length)):
                return OVERRUN
        if unlikely(has_dirty_padding(after - 4, length)):
            return DIRTY_PADDING
        if is_last and rest and unlikely(rest < HEADER_SIZE or not starts_record(after)):
            verdict = judge_end(walk, after, rest, at_end)
            if verdict != WHOLE:
                return verdict
        walk.size += length + (4 if walk.span else 0)
        walk.span = walk.need
        if is_last:
            return WHOLE


cdef void join_parts(uint8_t* into, const uint8_t* data, size_t span) noexcept nogil:
    """Copy out the payload of a whole record. `into` may be where its first part's data lies."""
    cdef size_t length, at = 0
    while at < span:
        length = load32(data + at + 4) & MAX_SIZE
        if at:
            store32(into, MAGIC)
            into += 4
        if into != data + at + HEADER_SIZE:
            memmove(into, data + at + HEADER_SIZE, length)
        into += length
        at += HEADER_SIZE + padded(length)


cdef object describe(Verdict verdict, const Walk* walk, size_t left, name, number, offset):
    """The error for a record that is not whole. `left` bytes of the file remain from its start."""
    cdef tuple place = (name, number, offset)
    cdef size_t length = walk.word & MAX_SIZE
    if verdict == NEEDS_MORE:
        if walk.span and left == walk.span:
            return TruncatedFileError("the file ends before the record's last part", *place)
        if left < walk.span + HEADER_SIZE:
            return TruncatedFileError(
                f"the file ends after {left - walk.span} of a header's 8 bytes", *place
            )
        return TruncatedFileError(
            f"the file ends after {left} of the record's {walk.need} bytes", *place
        )
    if verdict == BAD_MAGIC:
        found = int(walk.word).to_bytes(4, "little").hex(" ")
        reason = f"expected the magic number 0a 23 d7 ce, found {found}"
    elif verdict == BAD_FLAG:
        expected = "2 or 3, which continues" if walk.span else "0 or 1, which starts"
        reason = f"expected the flag {expected} a record, found {walk.word >> FLAG_SHIFT}"
    elif verdict == UNEVEN_PART:
        reason = f"expected a multiple of 4 bytes in a part that is continued, found {length}"
    elif verdict == TOO_LONG:
        reason = f"the record's parts hold more than {MAX_SIZE} bytes"
    elif verdict == DIRTY_PADDING:
        reason = f"the length, {length}, leads to neither zeros as padding nor another record"
    elif verdict == WRONG_END:
        reason = (
            f"the length, {length}, leads to neither another record nor the end of the file, so"
            f" this record or what follows it at byte {offset + walk.need} is damaged"
        )
    elif verdict == CONTINUED:
        reason = "the flag ends the record, but a further part follows"
    elif verdict == SPLIT_BY_SIZE:
        return CorruptRecordError(
            "expected MXNet's RecordIO, found SageMaker's, which splits a record into parts of any"
            " size; join them with SageMaker's reader, and write each record whole",
            *place,
        )
    else:
        reason = f"the length, {length}, runs over the start of another record"
    if walk.span:
        reason += f", in the part at byte {offset + walk.span}"
    return CorruptRecordError(reason, *place)
