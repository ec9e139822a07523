"""Turns spans of a payload into `bytes` and `str` objects."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_New
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from recordio.example.wire._bits cimport HIGH_BITS, prefetch
from recordio.example.wire._block cimport Block, Record
from recordio.example.wire._buffer cimport release, reserve
from recordio.example.wire._copy cimport copy_past_caches, end_bypass, gains_from_bypass
from recordio.example.wire._memory cimport adopt_objects, new_array
from recordio.example.wire._references cimport add_references, prefetch_to_write
from recordio.example.wire._spares cimport blank_bytes
from recordio.example.wire._wire cimport size_of
from recordio.example.wire._words cimport LONGEST_WORD, Word, copy_word, word_of

from recordio._runtime._platform import PORTABLE

cnp.import_array()


cdef enum:
    AHEAD = 16
    COPIES_AHEAD = 6
    SHORTEST_BYPASS = 1 << 10
    POOL_SIZE = 1 << 14
    CACHE_LINE = 64
    FETCHED_AT_ONCE = 16 * CACHE_LINE
    LONGEST_POOLED = 448
    LONG_VALUE = 1 << 7
    # Getting the GIL back can take longer than copying this much.
    WORTH_RELEASING = 1 << 18
    # A few batches of this size push each other, and the payloads, out of the caches anyway.
    WORTH_BYPASSING = 1 << 21


cdef bint may_bypass = not PORTABLE and gains_from_bypass()


cdef struct Copy:
    char* target
    Cursor source


cdef inline void fetch_copy(const Copy* copy) noexcept nogil:
    """The ends of a target share their lines with other data, so they never bypass the caches."""
    cdef size_t line, size = size_of(copy.source)
    prefetch_to_write(copy.target)
    prefetch_to_write(copy.target + size - 1)
    for line in range(min(size, <size_t>FETCHED_AT_ONCE) // CACHE_LINE):
        prefetch(copy.source.at + line * CACHE_LINE)


cdef void run_copies(const Copy* copies, size_t count) noexcept nogil:
    cdef size_t i
    for i in range(count):
        if i + COPIES_AHEAD < count:
            fetch_copy(&copies[i + COPIES_AHEAD])
        memcpy(copies[i].target, copies[i].source.at, size_of(copies[i].source))


cdef void run_copies_past_caches(const Copy* copies, size_t count) noexcept nogil:
    cdef size_t i
    for i in range(count):
        if i + COPIES_AHEAD < count:
            fetch_copy(&copies[i + COPIES_AHEAD])
        if size_of(copies[i].source) < SHORTEST_BYPASS:
            memcpy(copies[i].target, copies[i].source.at, size_of(copies[i].source))
        else:
            copy_past_caches(copies[i].target, copies[i].source.at, size_of(copies[i].source))
    end_bypass()


@cython.final
cdef class StringMaker:
    """Fills object arrays. Long `bytes` get their content in `finish`, without the GIL.

    Until then no item of an array may be replaced. After a failure of `share`, do not finish.
    """

    def __cinit__(self):
        self.unfinished = []

    def __dealloc__(self):
        release(&self.copies)

    cdef bytes new_blank(self, Cursor value):
        cdef size_t size = size_of(value)
        cdef bytes blank = blank_bytes(size)
        if not reserve(&self.copies, (self.copy_count + 1) * sizeof(Copy)):
            raise MemoryError
        cdef Copy* copy = <Copy*>self.copies.data + self.copy_count
        copy.target = PyBytes_AS_STRING(blank)
        copy.source = value
        self.copy_count += 1
        self.copy_bytes += size
        return blank

    cdef Py_ssize_t fill(self, cnp.ndarray array, const Cursor* values, bint text) except -1:
        """Fill an array from `new_array`. Stop at text that is not UTF-8, and return the count."""
        cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
        cdef Py_ssize_t i, count = cnp.PyArray_SIZE(array)
        cdef object item = None
        self.unfinished.append(array)
        for i in range(count):
            if i + AHEAD < count and size_of(values[i + AHEAD]) < LONG_VALUE:
                prefetch(values[i + AHEAD].at)
            # Padding and defaults share one object.
            if i == 0 or values[i].at != values[i - 1].at or values[i].end != values[i - 1].end:
                item = new_string(self, values[i], text)
                if item is None:
                    return i
                if self.made and size_of(values[i]) <= LONGEST_POOLED:  # Else it only costs time.
                    fetch_pool(self.pools, <size_t><PyObject*>item)
            Py_INCREF(item)
            items[i] = <PyObject*>item
        return count

    cdef cnp.ndarray share(
        self, Numbers* numbers, int ndim, const cnp.npy_intp* shape, bint text, Py_ssize_t* done
    ):
        """Turn numbers into an array, in their own memory. Arrays come in the order of the search.

        `done` becomes the count. Or it is the place of text that is not UTF-8, and this gives None.
        An object gets the references of all its uses at once, so each `Numbers` must be used up
        here or given to `abandon`.
        """
        cdef const Cursor* spans = <const Cursor*>self.repeats.spans.data
        cdef size_t* made = <size_t*>self.repeats.uses.data
        cdef size_t* items = numbers.items
        cdef size_t i
        for i in range(self.made, numbers.end):
            if i + AHEAD < numbers.end:
                prefetch(spans[i + AHEAD].at)
            item = new_string(self, spans[i], text)
            if item is None:
                done[0] = 0
                while items[done[0]] != i:
                    done[0] += 1
                return None
            if size_of(spans[i]) <= LONGEST_POOLED:
                fetch_pool(self.pools, <size_t><PyObject*>item)
            add_references(<PyObject*>item, made[i])
            made[i], self.made = <size_t><PyObject*>item, i + 1
        for i in range(numbers.count):
            items[i] = made[items[i]]
        numbers.items, done[0] = NULL, numbers.count
        array = adopt_objects(<PyObject**>items, ndim, shape)
        self.unfinished.append(array)
        return array

    cdef void abandon(self, const Numbers* numbers) noexcept:
        cdef size_t i
        for i in range(numbers.count if numbers.items else 0):
            if numbers.items[i] < self.made:
                Py_XDECREF((<PyObject**>self.repeats.uses.data)[numbers.items[i]])

    cdef void finish(self) noexcept:
        if self.copy_bytes < WORTH_RELEASING:
            run_copies(<const Copy*>self.copies.data, self.copy_count)
        elif self.copy_bytes >= WORTH_BYPASSING and may_bypass:
            with nogil:
                run_copies_past_caches(<const Copy*>self.copies.data, self.copy_count)
        else:
            with nogil:
                run_copies(<const Copy*>self.copies.data, self.copy_count)
        self.copy_count = self.copy_bytes = 0


cdef inline object new_bytes(StringMaker strings, Cursor value):
    if size_of(value) < LONG_VALUE:
        return PyBytes_FromStringAndSize(<const char*>value.at, size_of(value))
    return strings.new_blank(value)


cdef inline bint is_word(StringMaker strings, Cursor value, bint text) noexcept:
    """Whether it suits `new_word`. Python has shorter ones ready."""
    if not (strings.values_have_lead and 2 <= size_of(value) <= LONGEST_WORD):
        return False
    cdef Word word
    if text:
        word = word_of(value.end, size_of(value), True)
        return not (word.first | word.middle | word.last) & HIGH_BITS
    return True


cdef inline object new_word(Cursor value, bint text):
    """Python's own copying branches on the size, which cannot be predicted."""
    cdef size_t size = size_of(value)
    item = PyUnicode_New(size, 127) if text else PyBytes_FromStringAndSize(NULL, size)
    cdef void* target = PyUnicode_DATA(item) if text else <void*>PyBytes_AS_STRING(item)
    copy_word(<uint8_t*>target, value.end, size)
    return item


cdef inline void fetch_pool(Pool* pools, size_t address) noexcept:
    """Bring the neighbours of a new object into the cache, a few for each object.

    Python's allocator follows a list of a pool's free places. Shared objects die out of order,
    so the processor cannot foresee that list, and would wait for memory at every step.
    """
    cdef Pool* pool = pools + address // POOL_SIZE % POOLS
    cdef size_t line, start = address - address % POOL_SIZE
    if pool.start != start:
        pool[0] = Pool(start, 0)
    elif pool.fetched < POOL_SIZE:
        for line in range(<size_t>FETCHED_AT_ONCE // CACHE_LINE):
            prefetch_to_write(<const void*>(start + pool.fetched + line * CACHE_LINE))
        pool.fetched += FETCHED_AT_ONCE


cdef inline object new_string(StringMaker strings, Cursor value, bint text):
    """None stands for text that is not UTF-8."""
    if is_word(strings, value, text):
        return new_word(value, text)
    return new_text(value) if text else new_bytes(strings, value)


cdef object new_text(Cursor value):
    try:
        return PyUnicode_DecodeUTF8(<const char*>value.at, size_of(value), NULL) if value.at else ""
    except UnicodeDecodeError:
        return None


def payload_array(Block block not None, Py_ssize_t start, Py_ssize_t stop):
    """These rows' payloads as `bytes` in an object array."""
    if not 0 <= start <= stop <= block.count:
        raise IndexError(f"rows {start} to {stop} are out of range for {block.count} records")
    cdef StringMaker strings = StringMaker.__new__(StringMaker)
    cdef const Record* record
    cdef Py_ssize_t row
    cdef cnp.npy_intp count = stop - start
    cdef cnp.ndarray array = new_array(cnp.PyArray_DescrFromType(cnp.NPY_OBJECT), 1, &count)
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
    for row in range(start, stop):
        record = block.records + row
        if row + AHEAD < block.count:  # Another core may have just written them.
            prefetch(record[AHEAD].data)
            prefetch(record[AHEAD].data + min(record[AHEAD].size, <size_t>LONG_VALUE))
            prefetch(record[AHEAD].data + min(record[AHEAD].size, <size_t>CACHE_LINE))
        item = new_bytes(strings, Cursor(record.data, record.data + record.size))
        Py_INCREF(item)
        items[row - start] = <PyObject*>item
    strings.finish()
    return array
