# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""Finds the records that hold more than an inferred schema reads, or something else altogether."""

cimport cython

from recordio.example.parse._absence cimport is_example
from recordio.example.wire._bits cimport likely, unlikely
from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._keys cimport (
    Digest, KeyTable, Slots, digest_of, digest_of_exact, find_key,
)
from recordio.example.wire._lists cimport Entry, read_entry
from recordio.example.wire._wire cimport FIELD_1, FIELD_2, OK, Cursor, Field, read_field, size_of


cdef enum:
    # With fewer records, getting the GIL back can take far longer than the work.
    WORTH_RELEASING = 64


cdef inline bint is_known(const Slots* slots, Cursor body, Cursor readable) noexcept nogil:
    cdef Entry entry
    cdef Digest digest
    if unlikely(read_entry(body, &entry) != OK):
        return False
    cdef size_t size = size_of(entry.key)
    if likely(readable.end - entry.key.at >= 8):
        digest = digest_of(entry.key.at, size)
    else:
        digest = digest_of_exact(entry.key.at, size)
    return find_key(slots, digest, entry.key.at, size) != NULL


cdef bint is_expected(
    const Record* record, size_t padding, const Slots* features, const Slots* lists
) noexcept nogil:
    cdef Cursor rest = Cursor(record.data, record.data + record.size)
    cdef Cursor entries, readable = Cursor(rest.at, rest.end + padding)
    cdef Field field, entry
    cdef const Slots* slots
    cdef bint has_entries = False
    while rest.at < rest.end:
        if unlikely(read_field(&rest, &field) != OK):
            return False
        if unlikely(field.tag != FIELD_1 and field.tag != FIELD_2):
            continue
        slots = features if field.tag == FIELD_1 else lists
        entries = field.body
        while entries.at < entries.end:
            if unlikely(read_field(&entries, &entry) != OK):
                return False
            if likely(entry.tag == FIELD_1):
                if unlikely(not is_known(slots, entry.body, readable)):
                    return False
                has_entries = True
    return has_entries or is_example(Cursor(record.data, rest.end))


@cython.final
cdef class Guard:
    """Knows the keys of the features and of the feature lists."""

    cdef KeyTable features
    cdef KeyTable lists

    def __cinit__(self, keys):
        self.features, self.lists = [KeyTable(dict.fromkeys(group, 0)) for group in keys]

    cdef Py_ssize_t count_expected(self, Block block) noexcept nogil:
        cdef const Slots* features = &self.features.slots
        cdef const Slots* lists = &self.lists.slots
        cdef Py_ssize_t row
        for row in range(block.count):
            if not is_expected(block.records + row, block.padding, features, lists):
                return row
        return block.count

    def first_unexpected(self, Block block not None):
        """The first row that has another key or is no Example, or else the block's length."""
        cdef Py_ssize_t row
        if block.count < WORTH_RELEASING:
            return self.count_expected(block)
        with nogil:
            row = self.count_expected(block)
        return row
