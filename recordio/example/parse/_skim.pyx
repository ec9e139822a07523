# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the pointers of a Cursor in a vector register stalls the loads that follow.
"""The inner loop for records of many small features.

Encoders write a scalar as `0a size 0a size key 12 size kind size 0a size value`. The value's size
fixes the six bytes before it, so one comparison checks them all. Whatever is written in another
way is left to the general reader.

Most files have their keys in the same order in every record. So the loop first tries the order
that it last learned, and looks keys up only from where that fails.
"""

from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t

from recordio.example.wire._bits cimport (
    HIGH_BITS, join_septets, likely, load16, load32, load64, store32, store64, unlikely,
)
from recordio.example.wire._buffer cimport reserve
from recordio.example.parse._columns cimport RAW, Guess, Pattern, is_fixed, read_column
from recordio.example.wire._keys cimport (
    HEAD_MASKS, Digest, Key, Slots, digest_of, find_key, is_ascii, is_key,
)
from recordio.example.wire._lists cimport BYTES_LIST, FLOAT_LIST, INT64_LIST, scalar_header
from recordio.example.wire._wire cimport (
    FIELD_1, FIELD_2, OK, Field, is_utf8, read_field, size_of,
)

from recordio._runtime._platform import PORTABLE


cdef extern from "recordio/example/parse/_skim.h" nogil:
    bint rio_has_quick_extract()
    uint64_t rio_extract_bits(uint64_t word, uint64_t mask)


# A type for each way to decode a varint, so that the loop is compiled once for each.
ctypedef char by_shifts
ctypedef int by_extract
ctypedef fused method_t:
    by_shifts
    by_extract

# The same for whether strings take the path of numbers, which costs those a little.
ctypedef short numbers_alone
ctypedef long with_strings
ctypedef fused mix_t:
    numbers_alone
    with_strings


cdef enum:
    WORD = 8
    HEADER_SIZE = 6
    SHORT_SIZES = 0x80
    ENTRY_TAGS = FIELD_1 | FIELD_1 << 16
    MAX_GUESSES = 1 << 13


cdef bint use_extract = not PORTABLE and rio_has_quick_extract()
BIT_EXTRACT = bool(use_extract)

# By kind, and by the value's size.
cdef Pattern PATTERNS[4][SHORT_SIZES]


cdef void make_patterns() noexcept:
    cdef unsigned kind, size, unused
    for size in range(<unsigned>SHORT_SIZES):
        for kind in range(4U):
            PATTERNS[kind][size].header = UINT64_MAX  # No six bytes equal it.
        PATTERNS[<int>BYTES_LIST][size].header = scalar_header(FIELD_2, BYTES_LIST, size)
    for size in range(1, <unsigned>WORD + 1):
        unused = 64 - 8 * size
        PATTERNS[<int>INT64_LIST][size] = Pattern(
            header=scalar_header(FIELD_2, INT64_LIST, size),
            flags=HIGH_BITS << unused,
            continued=HIGH_BITS << unused & HIGH_BITS >> 8,
            bits=~HIGH_BITS << unused,
        )
    PATTERNS[<int>FLOAT_LIST][4] = Pattern(
        header=scalar_header(FIELD_2, FLOAT_LIST, 4), flags=0, continued=0, bits=UINT64_MAX << 32
    )


make_patterns()


cdef void set_shortcut(Column* column) noexcept:
    """Say which of a column's values the loop may store by itself."""
    cdef bint scalar = is_fixed(column.form) and column.form != RAW and column.count == 1
    column.shortcut.patterns = PATTERNS[0]
    column.shortcut.any_size = scalar and (column.defers_ids or not column.staged)
    if scalar and column.kind == FLOAT_LIST and not column.staged:
        column.shortcut.patterns = PATTERNS[<int>FLOAT_LIST]
        column.shortcut.most = UINT64_MAX
    elif scalar and column.kind == INT64_LIST and column.item_size >= 4:
        column.shortcut.patterns = PATTERNS[<int>INT64_LIST]
        column.shortcut.most = column.allowed.most


cdef void choose_loop(Scan* scan) noexcept nogil:
    """Take the slower loop that stores strings too, if they are a fair part of the columns."""
    cdef size_t i, count = 0
    for i in range(scan.column_count):
        count += holds_strings(scan.columns + i)
    scan.has_strings = 8 * count > scan.column_count
    for i in range(scan.column_count if scan.has_strings else 0):
        if holds_strings(scan.columns + i):
            scan.columns[i].shortcut.patterns = PATTERNS[<int>BYTES_LIST]


cdef inline bint holds_strings(const Column* column) noexcept nogil:
    return column.shortcut.any_size and column.kind == BYTES_LIST


cdef inline bint store_long_scalar(
    Column* column, const uint8_t* value, size_t size, size_t row
) noexcept nogil:
    """Store a bytes value, or an int64 of nine or ten bytes, such as a hash or a negative."""
    if load64(value - 8) >> 16 != scalar_header(FIELD_2, column.kind, size):
        return False
    if column.kind == BYTES_LIST:
        (<Cursor*>column.shortcut.data)[row] = Cursor(value, value + size)
        return True
    if column.kind != INT64_LIST or size - 9 > 1 or column.defers_ids:
        return False
    cdef uint64_t word = load64(value), ninth = value[8], last = value[size - 1]
    if ~word & HIGH_BITS or ninth >> 7 != size - 9 or last >> 7:
        return False
    word = join_septets(word) | (ninth & 0x7F) << 56 | (last & ninth >> 7) << 63
    store64(column.shortcut.data + 8 * row, word)
    return True


cdef inline bint store_scalar(
    method_t method, mix_t mix, Column* column, const uint8_t* end, size_t size, size_t row
) noexcept nogil:
    """All kinds take the same path, since their order cannot be predicted if keys are missing."""
    cdef const Pattern* pattern = column.shortcut.patterns + size
    cdef uint64_t word = load64(end - 8), is_string = 0
    if mix_t is with_strings:
        is_string = -<uint64_t>(column.item_size // sizeof(Cursor))
    if unlikely(load64(end - size - 8) >> 16 != pattern.header):
        return False
    if unlikely(word & pattern.flags != pattern.continued):
        return False
    if method_t is by_extract:
        word = rio_extract_bits(word, pattern.bits)
    else:
        word = (word & ~is_string) >> (64 - 8 * size & 63)
        word ^= (word ^ join_septets(word)) & -(pattern.flags >> 63)
    if unlikely(word > column.shortcut.most):
        return False
    cdef size_t item_size = column.item_size, high = item_size - 4
    cdef uint8_t* out = column.shortcut.data + row * item_size
    if mix_t is with_strings:  # A Cursor's end. A number replaces it.
        store32(out + high, <size_t>end >> 32)
        store32(out + (is_string & 8), <uint32_t><size_t>end)
        word |= <size_t>(end - size) & is_string
        high &= 4
    store32(out + high, word >> 32)  # In a four-byte item, the low half replaces it.
    store32(out, <uint32_t>word)
    return True


cdef inline bint is_sole_value(const uint8_t* stop, size_t size) noexcept nogil:
    """Whether one value field fills an entry's last `size + HEADER_SIZE` bytes."""
    return load16(stop - (size + HEADER_SIZE)) == FIELD_2 | (size + HEADER_SIZE - 2) << 8


cdef bint store_other(Scan* scan, Column* column, const uint8_t* stop, size_t size) noexcept nogil:
    if column.shortcut.any_size and size < 0x80:
        if store_long_scalar(column, stop - size, size, scan.work.progress.row):
            scan.settled += 1
            return True
    if not is_sole_value(stop, size):
        return False
    if read_column(column, Cursor(stop - (size + HEADER_SIZE), stop), &scan.work) != OK:
        return False
    scan.settled += column.fault.status == OK
    return True


cdef inline bint store(
    method_t method, mix_t mix, Scan* scan, Column* column, const uint8_t* stop, size_t size
) noexcept nogil:
    """Take the entry that ends at `stop`. `size` is a scalar's, and wraps if there is none."""
    cdef size_t stamp = scan.stamp
    if unlikely(column.stamp == stamp):
        return False
    if likely(size < SHORT_SIZES) and likely(
        store_scalar(method, mix, column, stop, size, scan.work.progress.row)
    ):
        scan.settled += 1
    elif not store_other(scan, column, stop, size):
        return False
    column.stamp = stamp
    return True


cdef inline bint is_short_entry(const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Whether an entry with a one-byte size starts with its key, and has room for a value."""
    if unlikely(end - at < 4 + WORD) or unlikely(load32(at) & 0x80FF80FFU != ENTRY_TAGS):
        return False
    return likely(at[1] + 2 <= end - at) and likely(at[3] + 4 <= at[1])


cdef inline const uint8_t* look_up_entries(
    method_t method, mix_t mix, Scan* scan, const uint8_t* at, const uint8_t* end
) noexcept nogil:
    cdef const Slots* slots = scan.feature_keys
    cdef size_t key_size, size
    cdef const uint8_t* stop
    cdef const Key* key
    cdef Digest digest
    while is_short_entry(at, end):
        key_size = at[3]
        stop = at + 2 + at[1]
        size = at[1] - key_size - 2 - HEADER_SIZE
        digest = digest_of(at + 4, key_size)
        key = find_key(slots, digest, at + 4, key_size)
        if key != NULL:
            if unlikely(not store(method, mix, scan, scan.columns + key.index, stop, size)):
                break
        elif unlikely(not is_sole_value(stop, size) or not is_ascii(digest, at + 4, key_size)):
            break
        else:
            scan.skipped = True
        at = stop
    return at


cdef inline const uint8_t* follow_guesses(
    method_t method, mix_t mix, Scan* scan, const uint8_t* at, const uint8_t* end
) noexcept nogil:
    cdef const Guess* guess = scan.guess
    cdef size_t size
    cdef const uint8_t* stop
    cdef Digest digest
    while likely(end - at >= 4 + WORD) and likely(load32(at) & 0xFFFF80FFU == guess.head):
        size = at[1]
        if unlikely(size + 2 > <size_t>(end - at)) or unlikely(guess.key.size + 4 > size):
            break
        stop = at + 2 + size
        size -= guess.key.size + 2 + HEADER_SIZE
        digest = Digest(load64(at + 4) & guess.mask, load64(at + guess.last_at) & guess.mask)
        if unlikely(not is_key(&guess.key, digest, at + 4, guess.key.size)):
            break
        if guess.column != NULL:
            if unlikely(not store(method, mix, scan, guess.column, stop, size)):
                break
        elif unlikely(not is_sole_value(stop, size)):
            break
        else:
            scan.skipped = True
        at = stop
        guess += 1
    scan.guess = guess
    return at


cdef inline const uint8_t* skim(
    method_t method, mix_t mix, Scan* scan, const uint8_t* at, const uint8_t* end
) noexcept nogil:
    if scan.guess != NULL:
        at = follow_guesses(method, mix, scan, at, end)
    return look_up_entries(method, mix, scan, at, end)


cdef const uint8_t* skim_entries(Scan* scan, const uint8_t* at, const uint8_t* end) noexcept nogil:
    """Take short entries, and return where another kind starts."""
    if scan.has_strings:
        if use_extract:
            return skim(<by_extract>0, <with_strings>0, scan, at, end)
        return skim(<by_shifts>0, <with_strings>0, scan, at, end)
    if use_extract:
        return skim(<by_extract>0, <numbers_alone>0, scan, at, end)
    return skim(<by_shifts>0, <numbers_alone>0, scan, at, end)


cdef void learn_order(Scan* scan, Cursor entries) noexcept nogil:
    """Guess that later records have the same short entries as this one, in the same order."""
    cdef size_t size, count = 0, most = min(size_of(entries) // 6, <size_t>MAX_GUESSES)
    cdef const uint8_t* at
    cdef const Key* key
    cdef Digest digest
    cdef Field field
    if not reserve(&scan.guesses, (most + 1) * sizeof(Guess)):
        return
    cdef Guess* guesses = <Guess*>scan.guesses.data
    while entries.at < entries.end and count < most:
        at = entries.at
        if read_field(&entries, &field) != OK:
            break
        if not is_short_entry(at, entries.end):
            continue
        size = at[3]
        digest = digest_of(at + 4, size)
        key = find_key(scan.feature_keys, digest, at + 4, size)
        if key == NULL and not is_utf8(Cursor(at + 4, at + 4 + size)):
            break
        guesses[count].head = ENTRY_TAGS | size << 24
        guesses[count].last_at = 4 + size - min(size, <size_t>WORD)
        guesses[count].mask = HEAD_MASKS[min(size, <size_t>WORD)]
        guesses[count].key = Key(digest.first, digest.last, size, 0, at + 4)
        guesses[count].column = NULL if key == NULL else scan.columns + key.index
        count += 1
    guesses[count].head = 0xFFFFFFFFU  # No entry matches it.
    scan.first_guess = scan.guess = guesses
