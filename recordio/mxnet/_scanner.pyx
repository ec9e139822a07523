"""Cuts a stream of bytes into blocks of records."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr

from recordio.containers.framing._scanner cimport (
    KEPT,
    LEFT_OUT,
    MAX_BLOCK_SPAN,
    MAX_LOOK_AHEAD,
    NO_DOUBT,
    BlockScanner,
    Doubt,
)
from recordio.example.wire._bits cimport load32
from recordio.mxnet._frame cimport (
    BAD_FLAG,
    BAD_MAGIC,
    CONTINUED,
    DIRTY_PADDING,
    FLAG_SHIFT,
    HEADER_SIZE,
    MAGIC,
    MAX_SIZE,
    NEEDS_MORE,
    ONLY_PART,
    OVERRUN,
    SPLIT_BY_SIZE,
    WHOLE,
    WRONG_END,
    Verdict,
    Walk,
    describe,
    join_parts,
    padded,
    starts_record,
    walk_parts,
)
from recordio.storage._input cimport Input


cdef inline bint is_one_part(const Walk* walk) noexcept nogil:
    return walk.span == 0 and walk.word >> FLAG_SHIFT == ONLY_PART


cdef class Scanner(BlockScanner):
    """With `lazy`, long payloads are left to `Unread`.

    For each record of several parts, `stored` gets the position and the bytes after the first
    header.
    """

    cdef dict stored
    # Where a length that overran ends. Being wary up to there keeps the work linear.
    cdef int64_t wary_until
    # Likewise, a broken chain is not followed twice, and others within a budget.
    cdef int64_t followed_until, headers_followed
    cdef Doubt doubt

    def __cinit__(
        self,
        Input input not None,
        str name,
        int64_t file,
        bint salvage,
        bint lazy,
        dict stored,
        int64_t position=0,
    ):
        self.start(input, name, file, salvage, lazy, position)
        self.stored = stored

    cdef int scan(self) except -1 nogil:
        cdef int64_t began = self.window.position
        cdef size_t span
        cdef Walk walk = Walk(0, 0, 0, 0, 0)
        cdef Verdict verdict
        self.window.make_room(0)
        while not self.finished:
            verdict = self.take_whole_records(&walk)
            span = self.window.position - began
            if verdict == NEEDS_MORE and is_one_part(&walk) and self.may_hop(walk.need):
                self.hop(walk.word, walk.need)
                if span + walk.need < MAX_BLOCK_SPAN:
                    continue
                return 0
            if verdict == NEEDS_MORE and not self.window.exhausted:
                if self.hopping and self.read_cached_header(HEADER_SIZE):
                    continue
                self.hopping = False
                # A new block copies what is available, and false lengths can make that a lot.
                if span and self.window.available() <= max(span, <size_t>MAX_BLOCK_SPAN):
                    return 0
                if walk.need <= HEADER_SIZE or not self.window.is_beyond_end(walk.need):
                    self.window.ensure(walk.need + walk.ahead)
                    continue
            self.report(verdict, &walk)
            walk = Walk(0, 0, 0, 0, 0)
            if span > max(<size_t>MAX_BLOCK_SPAN, self.window.available()):
                return 0
        return 0

    cdef Verdict take_whole_records(self, Walk* walk) except? WHOLE nogil:
        """Take records while they are good and in the window. Return what stops that."""
        cdef uint8_t* data
        cdef Verdict verdict
        while True:
            data = self.window.data + self.window.start
            verdict = walk_parts(
                walk,
                data,
                self.window.available(),
                self.window.exhausted,
                self.window.position < self.wary_until,
            )
            if verdict != WHOLE:
                return verdict
            if walk.word >> FLAG_SHIFT != ONLY_PART:
                join_parts(data + HEADER_SIZE, data, walk.span)
                if self.stored is not None:
                    with gil:
                        self.stored[self.window.position] = walk.span - HEADER_SIZE
            self.add(self.window.start + HEADER_SIZE, walk.size)
            self.window.consume(walk.span)
            walk.span = walk.size = 0

    cdef int report(self, Verdict verdict, const Walk* walk) except -1 nogil:
        """Note the flaw, if the input has not simply ended, and pass it or finish."""
        cdef int64_t offset = self.window.position
        cdef int64_t left = self.window.available() + max(self.window.input.remaining(), 0)
        cdef bint broken = verdict == NEEDS_MORE and self.window.input.failure is not None
        cdef bint is_unclaimed
        self.finished = broken or left == 0 or not self.salvage or verdict == SPLIT_BY_SIZE
        self.doubt = NO_DOUBT
        if left == 0 and not broken:
            return 0
        if not self.finished:
            if verdict == WRONG_END or verdict == CONTINUED or verdict == DIRTY_PADDING:
                self.doubt = LEFT_OUT
            if verdict == OVERRUN:
                self.wary_until = max(self.wary_until, offset + <int64_t>walk.need)
            is_unclaimed = verdict == BAD_FLAG or verdict == BAD_MAGIC
            # A part that fails to continue one record may well start the next.
            self.pass_damage(walk.span + (0 if walk.span and is_unclaimed else 1))
        with gil:
            if broken:
                self.note_damage(self.window.input.failure, offset, NO_DOUBT)
            elif verdict == SPLIT_BY_SIZE:
                self.refusal = describe(verdict, walk, left, self.name, self.number, offset)
            else:
                self.note_damage(
                    describe(verdict, walk, left, self.name, self.number, offset),
                    offset,
                    self.doubt,
                )
        return 0

    cdef int pass_damage(self, size_t known) except -1 nogil:
        """Pass `known` bytes, and go on to the next magic that starts a record."""
        cdef size_t kept = self.window.start, size
        cdef int64_t began = self.window.position
        cdef const uint8_t* data
        cdef const uint8_t* found
        self.window.discard(known)
        while True:
            while self.window.available() >= HEADER_SIZE:
                data = self.window.data + self.window.start
                if starts_record(data):
                    if (self.window.position - began) % 4 == 0 or self.has_shifted_records():
                        return 0
                    data = self.window.data + self.window.start
                size = self.window.available() - HEADER_SIZE
                found = <const uint8_t*>memchr(data + 1, MAGIC & 0xFF, size)
                self.window.consume(size + 1 if found == NULL else found - data)
            self.window.forget(kept)
            if not self.window.fill():
                self.window.consume(self.window.available())
                return 0

    cdef int has_shifted_records(self) except -1 nogil:
        """Judge a header that is not aligned as those before it were.

        A tear shifts all later records, but a payload may hold such headers too. Those are followed
        by the outer record's padding, so their chain breaks.
        """
        cdef size_t at = 0, last = 0
        cdef const uint8_t* header
        if self.window.position < self.followed_until:
            return False
        if self.headers_followed > MAX_LOOK_AHEAD + self.window.position:
            self.doubt = LEFT_OUT
            return False
        while last < MAX_LOOK_AHEAD and not self.window.is_beyond_end(at):
            if not self.window.ensure(at + HEADER_SIZE):
                break
            header = self.window.data + self.window.start + at
            if load32(header) != MAGIC:
                break
            last = at
            self.headers_followed += 1
            at += HEADER_SIZE + padded(load32(header + 4) & MAX_SIZE)
        if last >= MAX_LOOK_AHEAD or (self.window.exhausted and at == self.window.available()):
            return True
        if last:
            self.doubt = KEPT if self.bold else LEFT_OUT
            self.followed_until = 0 if self.bold else self.window.position + last
        return last and self.bold
