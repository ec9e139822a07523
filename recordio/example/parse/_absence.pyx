"""Tells a record that lacks a feature from one that only seems to.

Protobuf skips what it does not know, so to a parser some other message is an empty Example, and a
feature list is not there at all.
"""

from recordio.example.parse._columns cimport Column
from recordio.example.wire._keys cimport Key, Slots, digest_of_exact, find_key
from recordio.example.wire._lists cimport Entry, next_message, read_entry
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_2, FIELD_3, FIXED32, MISPLACED, OK, VARINT, Field, read_field, size_of,
)


cdef enum Look:
    BLANK    # It shows neither.
    OWN
    FOREIGN


cdef inline bint next_field(Cursor* rest, Field* field) noexcept nogil:
    """Damage counts as one last field, with a tag that nothing has."""
    if rest.at == rest.end:
        return False
    if read_field(rest, field) != OK:
        field.tag, rest.at = 0, rest.end
    return True


cdef bint is_feature(Cursor rest) noexcept nogil:
    """Judges by the first field at each level, so that the values cost nothing."""
    cdef Field kind, values
    if not next_field(&rest, &kind):
        return True
    if kind.tag != FIELD_1 and kind.tag != FIELD_2 and kind.tag != FIELD_3:
        return False
    if not next_field(&kind.body, &values) or values.tag == FIELD_1:
        return True
    if kind.tag == FIELD_2:
        return values.tag == 1 << 3 | FIXED32
    return kind.tag == FIELD_3 and values.tag == 1 << 3 | VARINT


cdef bint is_feature_list(Cursor rest) noexcept nogil:
    cdef Field step
    return not next_field(&rest, &step) or (step.tag == FIELD_1 and is_feature(step.body))


cdef Look look_of(Cursor entry, bint in_lists) noexcept nogil:
    cdef Field field
    cdef bint has_key = False, has_value = False
    while next_field(&entry, &field):
        if field.tag == FIELD_1:
            has_key = True
        elif field.tag != FIELD_2:
            return FOREIGN
        elif is_feature_list(field.body) if in_lists else is_feature(field.body):
            has_value = True
        else:
            return FOREIGN
    return OWN if has_key and has_value else BLANK


cdef bint is_example(Cursor rest) noexcept nogil:
    """Whether it has one sound feature or feature list, or else nothing that is foreign."""
    cdef Field group, entry
    cdef Look look
    cdef bint is_foreign = False
    while next_field(&rest, &group):
        if group.tag != FIELD_1 and group.tag != FIELD_2:
            is_foreign = True
            continue
        while next_field(&group.body, &entry):
            look = look_of(entry.body, group.tag == FIELD_2) if entry.tag == FIELD_1 else FOREIGN
            if look == OWN:
                return True
            is_foreign |= look == FOREIGN
    return not is_foreign


cdef Column* find_misplaced(
    Scan* scan, Cursor rest, unsigned tag, const Slots* slots
) noexcept nogil:
    """A column of `slots` that has no entry, though its key is in the map with `tag`."""
    cdef Cursor entries, body
    cdef Entry entry
    cdef Status status = OK
    cdef const Key* key
    cdef Column* column
    cdef size_t size
    while next_message(&rest, tag, &entries, &status):
        while next_message(&entries, FIELD_1, &body, &status) and read_entry(body, &entry) == OK:
            size = size_of(entry.key)
            key = find_key(slots, digest_of_exact(entry.key.at, size), entry.key.at, size)
            if key != NULL:
                column = scan.columns + key.index
                if column.stamp != scan.stamp and not column.has_twin:
                    return column
    return NULL


cdef Status check_absence(Scan* scan, Cursor record) noexcept nogil:
    """Judge the record that was just scanned, which left some columns without values."""
    if scan.lists_stamp == scan.stamp:
        scan.faulty = find_misplaced(scan, record, FIELD_2, scan.feature_keys)
    if scan.faulty == NULL and scan.list_keys != NULL:
        scan.faulty = find_misplaced(scan, record, FIELD_1, scan.list_keys)
    return OK if scan.faulty == NULL else MISPLACED
