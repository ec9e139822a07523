"""Finds the next good frame after a damaged one.

A length with a good CRC usually says where its record ends, and trusting it keeps frames nested
in the payload from being taken for records. It is wrong where the record was torn and others
were written after it. Then those others form a chain of headers that lands exactly on a later
frame or on the end of the file, which nested frames never do: the outer CRC follows them.

A chain that breaks within the length proves nothing, since a torn payload of frames has the same
bytes. It is taken for nested if it starts where a payload or a protobuf field does.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from recordio.containers.framing._scanner cimport KEPT, LEFT_OUT, MAX_LOOK_AHEAD, NO_DOUBT
from recordio.example.wire._bits cimport load32, load64
from recordio.storage._window cimport Window
from recordio.tfrecord._crc cimport FRAME_OVERHEAD, HEADER_SIZE
from recordio.tfrecord._frame cimport could_start_frame, is_header, is_intact


cdef enum:
    # Overlapping frames could have every byte checked many times. Past this many times the
    # file's size, lengths are trusted, which keeps the work linear.
    MAX_PASSES = 16
    FREE_EFFORT = 1 << 28

# What comes after the bytes that a damaged record may have.
cdef enum Ending:
    A_FRAME  # Or the end of the file, just where the length says.
    THE_END  # Of the file, too early.
    UNKNOWN


cdef int lacks_payload(Window window, Salvage* state) except -1 nogil:
    """Whether what looks like a whole record of 8 bytes is a header and the next record's.

    Any 8 bytes and their CRC are a header, so only what follows can tell.
    """
    if not window.ensure(3 * HEADER_SIZE):
        return is_frame_at(window, HEADER_SIZE, state)
    if not is_header(window.data + window.start + 2 * HEADER_SIZE):
        return is_frame_at(window, HEADER_SIZE, state)
    return (
        load64(window.data + window.start + HEADER_SIZE) == 8
        and ends_at_frame(window, 3 * HEADER_SIZE)
        and not is_frame_at(window, 2 * HEADER_SIZE, state)
    )


cdef int is_frame_at(Window window, size_t at, Salvage* state) except -1 nogil:
    if not is_header(window.data + window.start + at):
        return False
    cdef uint64_t length = load64(window.data + window.start + at)
    return (
        length < <uint64_t>1 << 31
        and reaches(window, at + FRAME_OVERHEAD + length)
        and spend(window, length, state)
        and is_intact(window.data + window.start + at + HEADER_SIZE, length)
    )


cdef int pass_damage(Window window, Flaw flaw, uint64_t length, Salvage* state) except -1 nogil:
    """Move from the start of a flawed frame to the next header or the end. Always advances."""
    cdef int64_t remaining
    cdef size_t size = length + FRAME_OVERHEAD
    cdef Ending ending = UNKNOWN
    state.doubt = NO_DOUBT
    if flaw == BAD_LENGTH:
        if size := size_despite_header(window, state):
            window.consume(size)
            return 0
        window.consume(1)
    elif flaw == NO_PAYLOAD:
        window.consume(HEADER_SIZE)
    elif flaw == TORN_HEADER:
        window.consume(window.available())
    elif flaw == TOO_LONG:
        remaining = window.input.remaining()
        if length <= (<uint64_t>1 << 32 if remaining < 0 else window.available() + remaining):
            if not window.is_beyond_end(size):
                return window.discard(size)
        window.consume(HEADER_SIZE)
    else:
        if flaw == BAD_PAYLOAD:
            spend(window, length, state)
            if ends_at_frame(window, size):
                ending = A_FRAME
        elif window.ensure(MAX_LOOK_AHEAD) and not window.is_beyond_end(window.available() + 1):
            size = window.available() - HEADER_SIZE
        else:
            size, ending = window.available(), THE_END
        window.consume(bytes_before_records(window, size, length, ending, state))
        if ending != UNKNOWN:
            return 0
    return search(window)


cdef bint spend(Window window, uint64_t amount, Salvage* state) noexcept nogil:
    state.effort += amount
    cdef int64_t seen = window.position + <int64_t>window.available()
    return state.effort <= FREE_EFFORT + MAX_PASSES * seen


cdef int reaches(Window window, uint64_t size) except -1 nogil:
    return not window.is_beyond_end(size) and window.ensure(size)


cdef int ends_at_frame(Window window, size_t size) except -1 nogil:
    if window.ensure(size + HEADER_SIZE):
        return is_header(window.data + window.start + size)
    return window.available() == size


cdef uint32_t length_with_crc(uint32_t masked) noexcept nogil:
    """The one length below 2**32 that has this CRC, found by running the CRC backwards."""
    cdef uint32_t crc = masked - 0xA282EAD8U
    cdef int _bit
    crc = ~(crc >> 17 | crc << 15)
    for _bit in range(64):
        crc = (crc ^ 0x82F63B78U) << 1 | 1 if crc >> 31 else crc << 1
    return ~crc


cdef Py_ssize_t size_despite_header(Window window, Salvage* state) except -1 nogil:
    """The size of a frame if either half of its header leads to the payload's CRC. Otherwise 0."""
    cdef uint64_t[2] lengths
    cdef uint64_t length
    lengths[0] = length_with_crc(load32(window.data + window.start + 8))
    lengths[1] = load64(window.data + window.start)
    for length in lengths:
        if (
            length <= MAX_LOOK_AHEAD
            and reaches(window, length + FRAME_OVERHEAD)
            and ends_at_frame(window, length + FRAME_OVERHEAD)
            and spend(window, length, state)
            and is_intact(window.data + window.start + HEADER_SIZE, length)
        ):
            return length + FRAME_OVERHEAD
    return 0


cdef size_t bytes_before_records(
    Window window, size_t size, uint64_t length, Ending ending, Salvage* state
) noexcept nogil:
    """How many of `size` bytes belong to the damaged record, which claims `length`."""
    cdef const uint8_t* data = window.data + window.start
    cdef size_t seen = min(window.available(), size + HEADER_SIZE)
    cdef size_t first = HEADER_SIZE, room = HEADER_SIZE + length, at, last = 0
    cdef bint is_nested, has_record
    cdef bint trusts = ending == UNKNOWN or (ending == THE_END and state.bold)
    while first < size and first + HEADER_SIZE <= seen:
        if not spend(window, 1, state):
            state.doubt = LEFT_OUT
            break
        if not could_start_frame(data + first):
            first += 1
            continue
        at = follow_chain(window, first, size, seen, &last, state)
        is_nested = at <= room and opens_field(data, first, at, room)
        if at == size or (at > size and ending == UNKNOWN):
            if is_nested:
                state.doubt = KEPT
            return first
        has_record = last > first or (
            at <= seen
            and spend(window, at - first, state)
            and is_intact(data + first + HEADER_SIZE, at - first - FRAME_OVERHEAD)
        )
        if (trusts and not is_nested) or (at > room and ending == THE_END):
            if has_record and at <= room:
                state.doubt = KEPT
            return first
        if has_record and not (is_nested and ending == A_FRAME):
            state.doubt = LEFT_OUT
        first = last + 1
    return size


cdef size_t follow_chain(
    Window window, size_t at, size_t size, size_t seen, size_t* last, Salvage* state
) noexcept nogil:
    """Where the headers from `at` on lead to, which is `size` or more unless they break."""
    cdef const uint8_t* data = window.data + window.start
    cdef size_t span = 1
    while span and at < size and at + HEADER_SIZE <= seen:
        spend(window, 1, state)
        if could_start_frame(data + at):
            span = FRAME_OVERHEAD + load64(data + at)
            last[0] = at
        else:
            span = span_without_header(window, at, size, state)
        at += span
    return at


cdef bint opens_field(const uint8_t* data, size_t start, size_t stop, size_t room) noexcept nogil:
    """Whether a range starts the payload, or a value of bytes in an Example that can hold it."""
    if start == HEADER_SIZE:
        return True
    cdef size_t at = start - 1
    cdef uint64_t length = data[at]
    if length >= 0x80:
        return False
    while at > HEADER_SIZE and start - at < 5 and data[at - 1] >= 0x80:
        at -= 1
        length = length << 7 | data[at] & 0x7F
    return at > HEADER_SIZE and data[at - 1] == 0x0A and stop <= start + length <= room


cdef size_t span_without_header(
    Window window, size_t start, size_t size, Salvage* state
) noexcept nogil:
    """The size of a frame with a damaged header, if its payload's CRC shows that. Otherwise 0."""
    cdef const uint8_t* data = window.data + window.start
    cdef size_t end = start + FRAME_OVERHEAD
    if end > size or not spend(window, 0, state):
        return 0
    while end + HEADER_SIZE <= size and not could_start_frame(data + end):
        end += 1
    if end + HEADER_SIZE > size:
        end = size
    spend(window, end - start, state)
    return end - start if is_intact(data + start + HEADER_SIZE, end - start - FRAME_OVERHEAD) else 0


cdef inline size_t zeros_to_pass(const uint8_t* data, size_t size) noexcept nogil:
    """Zeros fill what a crash left unwritten. A header may start in the last eleven of them."""
    cdef size_t at = 0
    while at + 16 <= size and not load64(data + at) | load64(data + at + 8):
        at += 16
    return at - (HEADER_SIZE - 1) if at else 1


cdef int search(Window window) except -1 nogil:
    cdef size_t kept = window.start
    while True:
        while window.available() >= HEADER_SIZE:
            if could_start_frame(window.data + window.start):
                return 0
            window.consume(zeros_to_pass(window.data + window.start, window.available()))
        window.forget(kept)
        if not window.fill():
            window.consume(window.available())
            return 0
