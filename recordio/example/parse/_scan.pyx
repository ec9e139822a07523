# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""Walks the records of a batch, and hands each map entry to its column."""

from libc.stdint cimport uint8_t, uint64_t

from recordio.example.parse._absence cimport check_absence, is_example
from recordio.example.wire._bits cimport (
    likely, load32, load64, prefetch, store32, store64, trailing_zeros, unlikely,
)
from recordio.example.parse._columns cimport MASKED, Column, fill_absent, read_column
from recordio.example.wire._keys cimport (
    Digest, Key, Slots, digest_of, digest_of_exact, find_key, is_ascii,
)
from recordio.example.wire._lists cimport NO_KIND, Entry, read_entry
from recordio.example.parse._skim cimport choose_loop, learn_order, skim_entries
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_2, KEY_NOT_UTF8, MISSING, OK, OTHER_MESSAGE, Cursor, Field, is_utf8, read_field,
    size_of,
)


cdef enum:
    # The order of keys is learned again now and then, since a block may span several files.
    # A lone record is spared it.
    FIRST_LESSON = 2
    LESSON_INTERVAL = 256
    CACHE_LINE = 64
    # The processor's own prefetcher takes over in a longer record.
    PREFETCHED = 8 * CACHE_LINE


cdef uint8_t ZEROS[16]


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
        scan.skipped = True
        return OK if is_ascii(digest, entry.key.at, size) or is_utf8(entry.key) else KEY_NOT_UTF8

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
        if slots == scan.feature_keys and size_of(rest) > 1 and rest.at[1] < 0x80:
            rest.at = skim_entries(scan, rest.at, rest.end)
            if rest.at == rest.end:
                break
        status = read_field(&rest, &field)
        if likely(status == OK and field.tag == FIELD_1):
            status = scan_entry(scan, slots, field.body)
        else:
            scan.skipped = True
    return status


cdef inline bint fill_scalar(Column* column, size_t row) noexcept nogil:
    """Do what `fill_absent` does, if the column has one number or string for each record."""
    cdef size_t size = column.item_size
    if column.form > MASKED or column.count != 1 or column.required or size < 4:
        return False
    cdef const uint8_t* fill = column.fill if column.fill != NULL else ZEROS
    cdef uint8_t* out = column.shortcut.data + row * size
    if size == 4:
        store32(out, load32(fill))
    else:
        store64(out, load64(fill))
        store64(out + size - 8, load64(fill + size - 8))
    if column.form == MASKED:
        column.output.mask[row] = 1
    return True


cdef Status settle(Scan* scan, Cursor record) noexcept nogil:
    """Fill in the columns that the record left without values, or find the first at fault."""
    cdef Column* first = scan.columns
    cdef Column* end = first + scan.column_count
    cdef Column* column
    cdef size_t count, stamp = scan.stamp, row = scan.work.progress.row
    cdef uint64_t unsettled
    while first < end:
        # Which keys are missing cannot be predicted, so they are found without a branch.
        count, unsettled = min(end - first, 64), 0
        column = first + count
        while column > first:
            column -= 1
            unsettled = 2 * unsettled + (((column.stamp ^ stamp) | column.fault.status) != 0)
        while unsettled:
            column = first + trailing_zeros(unsettled)
            unsettled &= unsettled - 1
            if column.stamp != stamp:
                if likely(fill_scalar(column, row)):
                    continue
                column.fault.kind = NO_KIND
                column.fault.step = -1
                column.fault.status = MISSING
            if column.fault.status == MISSING:
                column.fault.status = fill_absent(column, row)
            if unlikely(column.fault.status != OK):
                scan.faulty = column
                return column.fault.status
        first += count
    return check_absence(scan, record) if scan.wary and scan.skipped else OK


cdef inline Status scan_record(Scan* scan, Cursor record) noexcept nogil:
    cdef Cursor rest = record
    cdef Field field
    cdef Status status = OK
    scan.stamp += 1
    scan.settled = 0
    scan.guess = scan.first_guess
    scan.work.readable = rest.end + scan.padding
    while status == OK and rest.at < rest.end:
        status = read_field(&rest, &field)
        if unlikely(status != OK):
            break
        if field.tag == FIELD_1:
            if unlikely(scan.stamp % LESSON_INTERVAL == FIRST_LESSON):
                learn_order(scan, field.body)
            status = scan_map(scan, scan.feature_keys, field.body)
        elif field.tag == FIELD_2 and scan.list_keys != NULL:
            scan.lists_stamp = scan.stamp
            status = scan_map(scan, scan.list_keys, field.body)
        else:
            scan.lists_stamp = scan.stamp
            scan.skipped = True
    if status == OK and scan.settled != scan.column_count:
        status = settle(scan, record)
    if unlikely(scan.settled == 0 or scan.work.in_doubt):
        scan.work.in_doubt = False
        if scan.wary and status == OK and not is_example(record):
            return OTHER_MESSAGE
    return status


cdef Status scan_records(Scan* scan, const Record* records) noexcept nogil:
    """Read one batch of `scan.work.progress.rows` records into the columns' open outputs."""
    cdef size_t row, rows = scan.work.progress.rows
    cdef int line
    cdef Status status
    if scan.stamp == 0 and rows > 1:
        choose_loop(scan)
    for row in range(rows):
        if row + 2 < rows:
            for line in range(PREFETCHED // CACHE_LINE):
                prefetch(<const void*>(<size_t>records[row + 2].data + line * CACHE_LINE))
        scan.work.progress.row = row
        scan.work.progress.bytes_reached += records[row].size
        status = scan_record(scan, Cursor(records[row].data, records[row].data + records[row].size))
        if unlikely(status != OK):
            return status
    return OK
