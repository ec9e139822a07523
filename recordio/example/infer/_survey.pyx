# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""Walks blocks without a schema and without the GIL, and keeps statistics for each key."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport Buffer, release, reserve
from recordio.example.wire._lists cimport (
    BYTES_LIST, INT64_LIST, NO_KIND, Entry, Kind, next_message, read_entry,
)
from recordio.example.infer._survey_stats cimport (
    Reader, Stats, add_feature, add_steps, clear, merge,
)
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_2, KEY_NOT_UTF8, NO_MEMORY, OK, WRONG_KIND, Cursor, Field, Status, explain,
    is_utf8, read_field, size_of,
)


cdef enum:
    MAX_KEYS = 1 << 16
    MAX_KEY_BYTES = 1 << 24  # Of all keys together.
    BUCKETS = 2 * MAX_KEYS
    NO_SLOT = -1


KEY_LIMITS = f"{<int>MAX_KEYS:,} distinct keys, or {<int>MAX_KEY_BYTES >> 20} MiB of them"


cdef struct Place:
    int64_t source
    int64_t number
    int64_t offset


cdef struct Slot:
    size_t text_at
    size_t text_size
    size_t bucket
    bint in_lists
    Kind likely
    Py_ssize_t follower  # The key that last came after this one.
    Py_ssize_t earlier   # The key before this one in the current record.
    uint64_t stamp       # Which record last had it.
    Stats pending        # The current record's, which count only once all of it proves sound.
    Stats total
    Place first[4]       # Where each kind was first seen.


cdef struct Walk:
    Py_ssize_t previous  # The slot of the entry before.
    Py_ssize_t newest    # The head of the chain of slots that the record has.
    bint has_values      # Some entry has both a key and a value, as no other message would.
    bint has_strangers   # Some field belongs to no Example.
    bint has_lists
    bint overflows


cdef Place NOWHERE = Place(INT64_MAX, INT64_MAX, INT64_MAX)


cdef inline bint precedes(Place place, Place other) noexcept nogil:
    if place.source != other.source:
        return place.source < other.source
    return place.number < other.number


cdef inline size_t home_of(Cursor key) noexcept nogil:
    cdef uint64_t mixed = 0xCBF29CE484222325ULL
    while key.at < key.end:
        mixed = (mixed ^ key.at[0]) * 0x9E3779B97F4A7C15ULL
        mixed ^= mixed >> 32
        key.at += 1
    return mixed % BUCKETS


cdef void judge_entry(Cursor rest, Cursor key, Walk* walk) noexcept nogil:
    cdef Cursor value
    cdef Status status = OK
    if key.at != key.end and next_message(&rest, FIELD_2, &value, &status):
        walk.has_values = True
    elif key.at == key.end:
        while rest.at < rest.end and not walk.has_strangers:
            walk.has_strangers = not is_next_known(&rest)
    elif key.at[0] == FIELD_1:  # In a list of Examples, each map passes for a key.
        walk.has_strangers = True


cdef inline bint is_next_known(Cursor* rest) noexcept nogil:
    cdef Field field
    return read_field(rest, &field) == OK and (field.tag == FIELD_1 or field.tag == FIELD_2)


@cython.final
cdef class Tally:
    """The statistics of any number of records. Only one thread may use it at a time."""

    cdef readonly uint64_t examples   # Records that are Examples or SequenceExamples,
    cdef readonly uint64_t sequences  # those of them with feature lists,
    cdef readonly uint64_t blanks     # and those with no key.
    cdef readonly uint64_t others
    cdef readonly bint overflows
    cdef Place first_other
    cdef Status first_fault
    cdef Buffer slots
    cdef Py_ssize_t count
    cdef Buffer texts
    cdef size_t text_size
    cdef uint32_t* buckets  # A slot's number plus one, or 0.
    cdef uint64_t stamp
    cdef Reader reader

    def __cinit__(self, favoured=()):
        self.first_other = NOWHERE
        self.buckets = <uint32_t*>calloc(BUCKETS, sizeof(uint32_t))
        if self.buckets == NULL or not reserve(&self.texts, 1):
            raise MemoryError
        cdef bytes text
        cdef const uint8_t* data
        cdef Py_ssize_t found
        for text in favoured:
            data = text
            for in_lists in (False, True):
                if self.find(Cursor(data, data + len(text)), in_lists, &found) == NO_MEMORY:
                    raise MemoryError

    def __dealloc__(self):
        free(self.buckets)
        release(&self.slots)
        release(&self.texts)
        release(&self.reader.scratch)

    cdef inline Slot* slot(self, Py_ssize_t index) noexcept nogil:
        return <Slot*>self.slots.data + index

    cdef inline Cursor key_of(self, const Slot* slot) noexcept nogil:
        cdef const uint8_t* text = self.texts.data + slot.text_at
        return Cursor(text, text + slot.text_size)

    cdef inline bint holds(self, Py_ssize_t index, Cursor key, bint in_lists) noexcept nogil:
        cdef const Slot* slot = self.slot(index)
        if slot.text_size != size_of(key) or slot.in_lists != in_lists:
            return False
        return memcmp(self.texts.data + slot.text_at, key.at, slot.text_size) == 0

    cdef Status find(self, Cursor key, bint in_lists, Py_ssize_t* found) noexcept nogil:
        """Find a key's slot or add one. Past the limits, `found` is NO_SLOT."""
        cdef size_t bucket = home_of(key), size = size_of(key)
        while self.buckets[bucket]:
            found[0] = self.buckets[bucket] - 1
            if self.holds(found[0], key, in_lists):
                return OK
            bucket = (bucket + 1) % BUCKETS
        found[0] = NO_SLOT
        if not is_utf8(key):
            return KEY_NOT_UTF8
        if self.count == MAX_KEYS or size > <size_t>MAX_KEY_BYTES - self.text_size:
            return OK
        if not reserve(&self.slots, (self.count + 1) * sizeof(Slot)):
            return NO_MEMORY
        if not reserve(&self.texts, self.text_size + size):
            return NO_MEMORY
        cdef Slot* slot = self.slot(self.count)
        memcpy(self.texts.data + self.text_size, key.at, size)
        slot.text_at, slot.text_size, slot.bucket = self.text_size, size, bucket
        slot.in_lists, slot.likely, slot.follower, slot.stamp = in_lists, NO_KIND, 0, 0
        slot.first[0] = slot.first[1] = slot.first[2] = slot.first[3] = NOWHERE
        memset(&slot.total, 0, sizeof(Stats))
        clear(&slot.total)
        found[0] = self.count
        self.count += 1
        self.text_size += size
        self.buckets[bucket] = self.count
        return OK

    cdef void forget_from(self, Py_ssize_t count) noexcept nogil:
        """Take back the newest keys. No older key's probing passes through their buckets."""
        while self.count > count:
            self.count -= 1
            self.buckets[self.slot(self.count).bucket] = 0
            self.text_size = self.slot(self.count).text_at

    cdef Status walk_entry(self, Cursor body, bint in_lists, Walk* walk) noexcept nogil:
        cdef Entry entry
        cdef Status status = read_entry(body, &entry)
        if status != OK:
            return status
        if not walk.has_values:
            judge_entry(body, entry.key, walk)
        cdef Py_ssize_t index = 0 if walk.previous == NO_SLOT else self.slot(walk.previous).follower
        if index >= self.count or not self.holds(index, entry.key, in_lists):
            status = self.find(entry.key, in_lists, &index)
            if status != OK:
                return status
            if walk.previous != NO_SLOT and index != NO_SLOT:
                self.slot(walk.previous).follower = index
        walk.previous = index

        cdef Slot untracked
        cdef Slot* slot = &untracked
        if index == NO_SLOT:
            walk.overflows = True
            untracked.likely = NO_KIND
        else:
            slot = self.slot(index)
            if slot.stamp != self.stamp:
                slot.stamp, slot.earlier, walk.newest = self.stamp, walk.newest, index
        clear(&slot.pending)  # The last entry for a key wins.
        if in_lists:
            return add_steps(&slot.pending, entry.fields, &slot.likely, &self.reader)
        return add_feature(&slot.pending, entry.fields, &slot.likely, &self.reader)

    cdef Status walk_record(self, Cursor rest, Walk* walk) noexcept nogil:
        cdef Field field, entry
        cdef Status status = OK
        self.reader.payload = rest
        while status == OK and rest.at < rest.end:
            status = read_field(&rest, &field)
            if status != OK or field.tag != FIELD_1 and field.tag != FIELD_2:
                walk.has_strangers = True
                continue
            walk.has_lists |= field.tag == FIELD_2
            while status == OK and field.body.at < field.body.end:
                status = read_field(&field.body, &entry)
                if status == OK and entry.tag == FIELD_1:
                    status = self.walk_entry(entry.body, field.tag == FIELD_2, walk)
                else:
                    walk.has_strangers = True
        return WRONG_KIND if status == OK and walk.has_strangers and not walk.has_values else status

    cdef bint add_record(self, const Record* record) noexcept nogil:
        cdef Walk walk = Walk(NO_SLOT, NO_SLOT, False, False, False, False)
        cdef Place place = Place(record.source, record.number, record.offset)
        cdef Py_ssize_t known = self.count
        self.stamp += 1
        cdef Status status = self.walk_record(Cursor(record.data, record.data + record.size), &walk)
        if status != OK:
            self.forget_from(known)
            if status == NO_MEMORY:
                return False
            self.others += 1
            if precedes(place, self.first_other):
                self.first_other, self.first_fault = place, status
            return True

        self.examples += 1
        self.sequences += walk.has_lists
        self.blanks += walk.newest == NO_SLOT and not walk.overflows
        self.overflows |= walk.overflows
        cdef Slot* slot
        cdef int kind
        while walk.newest != NO_SLOT:
            slot = self.slot(walk.newest)
            merge(&slot.total, &slot.pending)
            for kind in range(<int>BYTES_LIST, <int>INT64_LIST + 1):
                if slot.pending.kinds >> kind & 1 and precedes(place, slot.first[kind]):
                    slot.first[kind] = place
            walk.newest = slot.earlier
        return True

    def add(self, Block block not None):
        cdef Py_ssize_t row = 0
        with nogil:
            while row < block.count and self.add_record(block.records + row):
                row += 1
        if row < block.count:
            raise MemoryError

    def merge(self, Tally other not None):
        cdef Py_ssize_t i, index
        cdef const Slot* theirs
        cdef int kind
        if other is self:
            raise ValueError("a survey cannot be merged into itself")
        for i in range(other.count):
            theirs = other.slot(i)
            if self.find(other.key_of(theirs), theirs.in_lists, &index) != OK:
                raise MemoryError
            if index == NO_SLOT:
                self.overflows = True
                continue
            merge(&self.slot(index).total, &theirs.total)
            for kind in range(4):
                if precedes(theirs.first[kind], self.slot(index).first[kind]):
                    self.slot(index).first[kind] = theirs.first[kind]
        self.examples += other.examples
        self.sequences += other.sequences
        self.blanks += other.blanks
        self.others += other.others
        self.overflows |= other.overflows
        if precedes(other.first_other, self.first_other):
            self.first_other, self.first_fault = other.first_other, other.first_fault

    def first_stranger(self):
        """The place of the first record that is no Example, and why if it is no protobuf."""
        cause = None if self.first_fault in (OK, WRONG_KIND) else explain(self.first_fault)
        return as_tuple(self.first_other), cause

    def keys(self):
        """Each key, whether it names a feature list, its Stats, and where each kind came first."""
        cdef const Slot* slot
        cdef Stats stats
        cdef Py_ssize_t i
        found = []
        for i in range(self.count):
            slot = self.slot(i)
            if slot.total.records:
                stats = slot.total
                key = self.key_of(slot).at[:slot.text_size].decode("utf-8")
                firsts = {
                    kind: as_tuple(slot.first[kind]) for kind in range(4) if stats.kinds >> kind & 1
                }
                found.append((key, slot.in_lists, stats, firsts))
        return found


cdef tuple as_tuple(Place place):
    return place.source, place.number, place.offset
