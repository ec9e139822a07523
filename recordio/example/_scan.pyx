"""Walks the records of a batch, and hands each map entry to its column."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from recordio.example._bits cimport (
    HIGH_BITS, join_septets, likely, load16, load32, load64, prefetch, store32, store64, unlikely,
)
from recordio.example._columns cimport fill_absent, read_column
from recordio.example._keys cimport Digest, Key, digest_of, digest_of_exact, find_key
from recordio.example._lists cimport BYTES_LIST, INT64_LIST, NO_KIND, Entry, read_entry
from recordio.example._wire cimport (
    FIELD_1, FIELD_2, KEY_NOT_UTF8, MISSING, OK, Cursor, Field, is_utf8, read_field, size_of,
)


cdef inline bint store_rare_scalar(
    Column* column, const uint8_t* value, size_t size, size_t row
) noexcept nogil:
    """Store a bytes value, or an int64 of nine or ten bytes, such as a hash or a negative."""
    if column.kind == BYTES_LIST:
        (<Cursor*>column.shortcut.data)[row] = Cursor(value, value + size)
        return True
    if column.kind != INT64_LIST or column.staged or size - 9 > 1:
        return False
    cdef uint64_t word = load64(value), ninth = value[8], last = value[size - 1]
    if ~word & HIGH_BITS or ninth >> 7 != size - 9 or last >> 7:
        return False
    word = join_septets(word) | (ninth & 0x7F) << 56 | (last & ninth >> 7) << 63
    store64(column.shortcut.data + 8 * row, word)
    return True


cdef inline bint store_scalar(
    Column* column, const uint8_t* end, size_t size, size_t row
) noexcept nogil:
    """Store the one value whose `size` bytes stop at `end`, if that is what they are."""
    if unlikely(size - column.shortcut.least_size > column.shortcut.size_range):
        return store_rare_scalar(column, end - size, size, row)
    # Floats and integers take the same path, since their order cannot always be predicted.
    cdef unsigned unused = 64 - 8 * size
    cdef uint64_t varint = column.shortcut.varint, word = load64(end - 8)
    if unlikely(((word ^ HIGH_BITS >> 8) & HIGH_BITS & varint) >> unused):
        return False
    word >>= unused
    word ^= (word ^ join_septets(word)) & varint
    if unlikely(word > column.shortcut.most):
        return False
    cdef size_t item_size = column.item_size
    cdef uint8_t* out = column.shortcut.data + row * item_size
    store32(out + item_size - 4, word >> 32)  # In a four-byte item, the low half replaces it.
    store32(out, <uint32_t>word)
    return True


cdef const uint8_t* skim_entries(Scan* scan, const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Take short entries that are scalars or unwanted, and return where another one starts.

    Encoders write a scalar as `0a size 0a size key 12 size kind size 0a size value`. The value's
    size fixes the sizes before it, so one comparison checks them all.
    """
    cdef Slots slots = scan.feature_keys[0]
    cdef size_t entry_size, key_size, size
    cdef const uint8_t* key_end
    cdef const Key* key
    cdef Column* column
    cdef Digest digest
    while end - at >= 12 and load32(at) & 0x80FF80FFU == 0x000A000A:
        entry_size = at[1] + 2
        key_size = at[3]
        if unlikely(entry_size > <size_t>(end - at) or key_size + 6 > entry_size):
            break
        key_end = at + 4 + key_size
        digest = digest_of(at + 4, key_size)
        key = find_key(&slots, digest, at + 4, key_size)
        if key == NULL:
            size = entry_size - key_size - 6
            if unlikely(load16(key_end) != FIELD_2 | size << 8 or digest.bits & HIGH_BITS):
                break
        else:
            column = scan.columns + key.index
            size = entry_size - key_size - 10
            if unlikely(
                key_size + 10 > entry_size
                or load64(key_end - 2) >> 16 != column.shortcut.header + size * 0x010001000100ULL
                or column.stamp == scan.stamp
                or not store_scalar(column, at + entry_size, size, scan.work.progress.row)
            ):
                break
            column.stamp = scan.stamp
            scan.settled += 1
        at += entry_size
    return at


cdef inline Status scan_entry(Scan* scan, const Slots* slots, Cursor body) noexcept nogil:
    cdef Entry entry
    cdef Status status = read_entry(body, &entry)
    if unlikely(status != OK):
        return status
    cdef size_t size = size_of(entry.key)
    cdef Digest digest
    if likely(scan.work.readable - entry.key.at >= 8):
        digest = digest_of(entry.key.at, size)
    else:
        digest = digest_of_exact(entry.key.at, size)
    cdef const Key* key = find_key(slots, digest, entry.key.at, size)
    if key == NULL:
        return KEY_NOT_UTF8 if digest.bits & HIGH_BITS and not is_utf8(entry.key) else OK

    cdef Column* column = scan.columns + key.index
    if unlikely(column.stamp == scan.stamp):  # The last entry for a key wins.
        scan.settled -= column.fault.status == OK
    column.stamp = scan.stamp
    status = read_column(column, entry.fields, &scan.work)
    scan.settled += column.fault.status == OK
    if unlikely(status != OK):
        scan.faulty = column
    return status


cdef inline Status scan_map(Scan* scan, const Slots* slots, Cursor rest) noexcept nogil:
    cdef Field field
    cdef Status status = OK
    while status == OK and rest.at < rest.end:
        if slots == scan.feature_keys:
            rest.at = skim_entries(scan, rest.at, rest.end)
            if rest.at == rest.end:
                break
        status = read_field(&rest, &field)
        if likely(status == OK and field.tag == FIELD_1):
            status = scan_entry(scan, slots, field.body)
    return status


cdef Status settle(Scan* scan) noexcept nogil:
    """Fill in the columns that the record left without values, or find the first at fault."""
    cdef Column* column
    cdef size_t i
    for i in range(scan.column_count):
        column = scan.columns + i
        if column.stamp != scan.stamp:
            column.fault.kind = NO_KIND
            column.fault.step = -1
            column.fault.status = MISSING
        if column.fault.status == MISSING:
            column.fault.status = fill_absent(column, scan.work.progress.row)
        if unlikely(column.fault.status != OK):
            scan.faulty = column
            return column.fault.status
    return OK


cdef inline Status scan_record(Scan* scan, Cursor rest) noexcept nogil:
    cdef Field field
    cdef Status status = OK
    scan.stamp += 1
    scan.settled = 0
    scan.work.readable = rest.end + scan.padding
    while status == OK and rest.at < rest.end:
        status = read_field(&rest, &field)
        if unlikely(status != OK):
            break
        if field.tag == FIELD_1:
            status = scan_map(scan, scan.feature_keys, field.body)
        elif field.tag == FIELD_2 and scan.list_keys != NULL:
            status = scan_map(scan, scan.list_keys, field.body)
    if status == OK and scan.settled != scan.column_count:
        return settle(scan)
    return status


cdef Status scan_records(Scan* scan, const Record* records) noexcept nogil:
    """Read one batch of `scan.work.progress.rows` records into the columns' open outputs."""
    cdef size_t row, rows = scan.work.progress.rows
    cdef Status status
    for row in range(rows):
        if row + 2 < rows:
            prefetch(records[row + 2].data)
        scan.work.progress.row = row
        status = scan_record(scan, Cursor(records[row].data, records[row].data + records[row].size))
        if unlikely(status != OK):
            return status
    return OK
