"""Encodes one dict as an Example."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport PyObject
from libc.stdint cimport uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy

from recordio.example.wire._buffer cimport Buffer, release, reserve
from recordio.example.encode._rule cimport Rule, changed_kind, too_large
from recordio.example.encode._values cimport Collector
from recordio.example.encode._wire cimport MAX_RECORD_SIZE, NO_KIND, Key, Output
from recordio.example.encode._wire cimport put_list_entry, put_tag, tag_size
from recordio.example.wire._wire cimport FIELD_1

from recordio.errors import SchemaError
from recordio.example.values._narrowing import Refused


cdef enum:
    # Scratch memory beyond this is given back after each record.
    MOST_KEPT = 1 << 20


cdef struct Entry:
    PyObject* rule
    const Key* key
    int kind
    size_t start
    size_t size


cdef struct Rank:
    const Key* key
    size_t entry


cdef int compare_keys(const void* first, const void* second) noexcept nogil:
    cdef const Key* a = (<const Rank*>first).key
    cdef const Key* b = (<const Rank*>second).key
    cdef size_t a_size = a.size - a.name_at - 1, b_size = b.size - b.name_at - 1
    cdef int order = memcmp(a.prefix + a.name_at, b.prefix + b.name_at, min(a_size, b_size))
    return order if order else (a_size > b_size) - (a_size < b_size)


@cython.final
cdef class Scratch:
    """The memory for one record. It remembers the last record's keys, which are likely again."""

    cdef Collector values
    cdef Output out
    cdef Buffer entries
    cdef Buffer ranks
    cdef list keys
    cdef list rules
    cdef bint ranked  # Whether `ranks` holds the order of `rules`.

    def __cinit__(self):
        self.values = Collector()
        self.keys = []
        self.rules = []

    def __dealloc__(self):
        release(&self.out.memory)
        release(&self.entries)
        release(&self.ranks)

    cdef Rule rule_at(self, Py_ssize_t place, object key, RecordEncoder encoder):
        if place < len(self.keys):
            if self.keys[place] is key or (type(key) is str and self.keys[place] == key):
                return <Rule>self.rules[place]
        cdef Rule rule = encoder.rule_for(key)
        self.ranked = False
        if place < len(self.keys):
            self.keys[place], self.rules[place] = key, rule
        else:
            self.keys.append(key)
            self.rules.append(rule)
        return rule

    cdef int add_entry(self, Py_ssize_t place, Rule rule, object value) except -1:
        if not reserve(&self.entries, (place + 1) * sizeof(Entry)):
            raise MemoryError
        cdef Entry* entry = <Entry*>self.entries.data + place
        cdef Collector values = self.values
        entry[0] = Entry(<PyObject*>rule, &rule.wire, NO_KIND, self.out.size, 0)
        values.restart(rule)
        value = values.start_row(value)
        if value is None:
            return 0
        values.add_list(value)
        rule.check_count(values.count)
        entry.kind = values.kind or rule.kind
        if not put_list_entry(&self.out, &rule.wire, entry.kind, values.memory.data, values.count):
            raise MemoryError
        entry.size = self.out.size - entry.start
        if self.out.size + tag_size(self.out.size) > MAX_RECORD_SIZE:
            raise too_large()
        return 0

    cdef bytes joined(self, size_t count):
        """The entries in the order of their keys, so that a dict's own order does not matter."""
        cdef const Entry* entries = <const Entry*>self.entries.data
        cdef size_t i
        if count and not (self.ranked and count == <size_t>len(self.keys)):
            if not reserve(&self.ranks, count * sizeof(Rank)):
                raise MemoryError
            for i in range(count):
                (<Rank*>self.ranks.data)[i] = Rank(entries[i].key, i)
            qsort(self.ranks.data, count, sizeof(Rank), compare_keys)
            self.ranked = count == <size_t>len(self.keys)
        cdef size_t size = self.out.size
        cdef bytes record = PyBytes_FromStringAndSize(NULL, tag_size(size) + size)
        cdef uint8_t* at = put_tag(<uint8_t*>PyBytes_AS_STRING(record), FIELD_1, size)
        cdef const Entry* entry
        for i in range(count):
            entry = entries + (<const Rank*>self.ranks.data)[i].entry
            if entry.size:
                memcpy(at, self.out.memory.data + entry.start, entry.size)
                at += entry.size
        return record

    cdef int settle(self, size_t count) except -1:
        """Keep each key's kind for later records: all of them, or none."""
        cdef const Entry* entries = <const Entry*>self.entries.data
        cdef size_t i
        for i in range(count):
            if entries[i].kind and entries[i].kind != (<Rule>entries[i].rule).seen:
                with cython.critical_section(Rule):  # As in the `settle` of batches.
                    return self.settle_new(entries, count)
        return 0

    cdef int settle_new(self, const Entry* entries, size_t count) except -1:
        cdef size_t i
        cdef int seen
        for i in range(count):
            seen = (<Rule>entries[i].rule).seen
            if entries[i].kind and seen and seen != entries[i].kind:
                refusal = changed_kind(seen, entries[i].kind)
                raise SchemaError(refusal.reason, (<Rule>entries[i].rule).key)
        for i in range(count):
            if entries[i].kind:
                (<Rule>entries[i].rule).seen = entries[i].kind
        return 0

    cdef int clear(self) except -1:
        self.out.size = 0
        if self.values.texts:
            self.values.texts.clear()
        if self.out.memory.capacity > MOST_KEPT:
            release(&self.out.memory)
            release(&self.values.memory)
        return 0


@cython.final
cdef class RecordEncoder:
    """Encodes dicts in which each key is one list. Threads may share it.

    `rules` gains a rule for each new key, unless it is `closed` to others.
    """

    cdef dict rules
    cdef bint closed
    cdef list required
    cdef Scratch spare

    def __init__(self, dict rules not None, bint closed):
        self.rules = rules
        self.closed = closed
        self.required = [key for key, rule in rules.items() if rule.required]

    cpdef Rule rule_for(self, object key):
        rule = self.rules.get(key)
        if rule is not None:
            return <Rule?>rule
        if self.closed:
            raise SchemaError("features= has no spec for this key, so it would be lost", key)
        rule = Rule(key)
        return <Rule?>self.rules.setdefault(rule.key, rule)

    def encode(self, dict values not None):
        # Converting a value may run Python code, and so let another thread in.
        cdef Scratch scratch
        with cython.critical_section(self):
            scratch = self.spare
            self.spare = None
        if scratch is None:
            scratch = Scratch()
        cdef Py_ssize_t count = 0, required = 0
        cdef Rule rule = None
        try:
            for key, value in values.items():
                rule = scratch.rule_at(count, key, self)
                scratch.add_entry(count, rule, value)
                required += rule.required
                count += 1
            if required < len(self.required):
                key = next(iter([key for key in self.required if key not in values]))
                raise SchemaError("the value is missing, and the spec has no default", key)
            record = scratch.joined(count)
            scratch.settle(count)
            return record
        except Refused as refusal:
            raise SchemaError(refusal.reason, rule.key) from None
        finally:
            scratch.clear()
            with cython.critical_section(self):
                if self.spare is None:
                    self.spare = scratch
