from libc.stdint cimport uint8_t, uint64_t


cdef enum Kind:
    INTEGERS
    REALS
    STRING
    BYTES


cdef struct Slot:
    const uint8_t* name
    size_t name_size
    # The first bytes of the name as a raw record spells it, to be compared in one step.
    uint64_t key
    uint64_t key_mask
    Kind kind
    size_t item_size  # 4 or 8 for numbers.
    bint is_array
    bint is_packed
    bint is_open
    size_t unit  # How many values a row has, or with `is_open`, what that is a multiple of.


cdef class Slots:
    cdef Slot* slots  # The scalar fields and then the blob fields.
    cdef size_t scalar_count
    cdef size_t count
    cdef tuple fields
    cdef list names


cdef inline bint fits_shape(const Slot* slot, size_t count) noexcept nogil:
    return count == slot.unit or slot.is_open and (slot.unit == 1 or count % slot.unit == 0)
