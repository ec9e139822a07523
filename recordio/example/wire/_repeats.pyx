# distutils: extra_compile_args = -fno-tree-slp-vectorize
# Pairing the words of a key in a vector register stalls the loads that follow.
"""Recognises strings that came a short while ago, without the GIL, so that they share one object.

A string has one slot, which holds whatever came there last. So no input makes a search longer: at
worst a string gets a second number.

The table lasts for one call and fits the processor's cache. A lasting one finds more repeats and is
slower: its objects are cold, and they leave Python's allocator with scattered gaps.
"""

from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memset
from posix.stdlib cimport posix_memalign

from recordio.example.wire._bits cimport likely, prefetch, unlikely
from recordio.example.wire._buffer cimport release, reserve
from recordio.example.wire._wire cimport size_of
from recordio.example.wire._words cimport (
    LONGEST_WORD, Secret, digest_of, fold, is_same, new_secret, word_of,
)


cdef enum:
    MAX_SLOT_BITS = 14
    FEW_SLOTS = 1 << 12
    STRINGS_PER_SLOT = 12
    LONGEST_SHARED = 256
    # Bits of a key's lowest byte, beside the size. No empty slot matches a key.
    IS_BYTES = 0x40
    IS_TEXT = 0x80
    # This many values wait for memory side by side.
    GROUP = 64


cdef Secret secret = new_secret()


cdef bint open_repeats(Repeats* repeats, size_t strings) noexcept nogil:
    """Make a table for about that many. A larger one costs more in the cache than it finds."""
    cdef size_t wanted = max(min(strings, <size_t>FEW_SLOTS), strings // STRINGS_PER_SLOT)
    cdef unsigned bits = 1
    while bits < MAX_SLOT_BITS and <size_t>1 << bits < wanted:
        bits += 1
    repeats.shift = 64 - bits
    if posix_memalign(<void**>&repeats.slots, sizeof(Recent), sizeof(Recent) << bits):
        return False
    memset(repeats.slots, 0, sizeof(Recent) << bits)
    return True


cdef void free_repeats(Repeats* repeats) noexcept nogil:
    free(repeats.slots)
    release(&repeats.spans)
    release(&repeats.uses)


cdef inline Word key_of(Cursor value, uint64_t flag) noexcept nogil:
    cdef size_t size = size_of(value)
    cdef Word key = Word(0, 0, 0)  # A missing value is two null pointers.
    if likely(size <= LONGEST_WORD):
        if likely(value.end != NULL):
            key = word_of(value.end, size, True)
    elif size <= LONGEST_SHARED:
        key = digest_of(value.at, size, &secret)
    else:
        key = Word(<size_t>value.at, size, LONGEST_WORD + 1)  # Only a default comes twice.
    key.first |= flag
    return key


cdef inline Recent* slot_of(const Repeats* repeats, const Word* key) noexcept nogil:
    """Cheaper than `hash_of`, since collisions do no harm here."""
    cdef uint64_t mixed = fold(key.last ^ secret.last, key.first ^ secret.first)
    return repeats.slots + ((mixed + key.middle) * 0x9E3779B97F4A7C15ULL >> repeats.shift)


cdef inline bint is_equal(Cursor one, Cursor other) noexcept nogil:
    """Given that their sizes are."""
    return one.at == other.at or memcmp(one.at, other.at, size_of(one)) == 0


cdef void search(
    Repeats* repeats, const Cursor* values, size_t count, uint64_t flag, size_t* numbers
) noexcept nogil:
    """Whether a short string is found takes no branch, since it cannot be predicted."""
    cdef Word[GROUP] keys
    cdef Recent* slots[GROUP]
    cdef Cursor* spans = <Cursor*>repeats.spans.data
    cdef size_t i, number, is_found, fresh = repeats.count
    cdef Word key
    for i in range(count):
        keys[i] = key = key_of(values[i], flag)
        slots[i] = slot_of(repeats, &key)
        prefetch(slots[i])
    for i in range(count):
        key, number = keys[i], slots[i].number
        is_found = is_same(&slots[i].word, &key)
        if unlikely(size_of(values[i]) > LONGEST_WORD) and is_found:
            is_found = is_equal(spans[number], values[i])
        number = fresh ^ (fresh ^ number) & -is_found
        slots[i].word, slots[i].number = key, number
        numbers[i] = number
        spans[fresh] = values[i]
        fresh += 1 - is_found
    cdef size_t* uses = <size_t*>repeats.uses.data
    memset(uses + repeats.count, 0, (fresh - repeats.count) * sizeof(size_t))
    for i in range(count):
        uses[numbers[i]] += 1
    repeats.count = fresh


cdef inline size_t padding_among(const Cursor* values, size_t count) noexcept nogil:
    """A run of one value shares its object without any search, so finding it is no gain."""
    cdef size_t i, padding = 0
    for i in range(1, count):
        padding += (values[i].at == values[i - 1].at) & (values[i].end == values[i - 1].end)
    return padding


cdef bint is_fruitless(const Yield* found) noexcept nogil:
    """Repeats grow commoner as the table fills, so little is asked of the first values."""
    cdef size_t tried = found.tried
    return found.repeated < min(tried, <size_t>(1 << MAX_SLOT_BITS)) * tried >> MAX_SLOT_BITS + 2


cdef inline bint make_room(Repeats* repeats, size_t count) noexcept nogil:
    count = max(count, <size_t>4 << 64 - repeats.shift)  # Mostly enough, and moving is costly.
    return reserve(&repeats.spans, count * sizeof(Cursor)) and reserve(
        &repeats.uses, count * sizeof(size_t)
    )


cdef void forget_since(Repeats* repeats, size_t first, uint64_t flag) noexcept nogil:
    cdef Word key
    while repeats.count > first:
        repeats.count -= 1
        key = key_of((<Cursor*>repeats.spans.data)[repeats.count], flag)
        slot_of(repeats, &key).word.first = 0


cdef size_t* number_strings(
    Repeats* repeats, Yield* found, const Cursor* values, size_t count, bint text
) noexcept nogil:
    """The values' numbers, from malloc. NULL means too few repeats, or too little memory.

    The values need the lead that those of an Example have.
    """
    cdef size_t step, before, padding, done = 0, first = repeats.count
    cdef uint64_t flag = IS_TEXT if text else IS_BYTES
    cdef size_t* numbers = <size_t*>malloc(count * sizeof(size_t) + 1)
    while done < count and numbers != NULL:
        step, before = min(count - done, <size_t>GROUP), repeats.count
        if is_fruitless(found) or not make_room(repeats, before + step):
            for step in range(done):
                (<size_t*>repeats.uses.data)[numbers[step]] -= 1
            forget_since(repeats, first, flag)
            free(numbers)
            return NULL
        search(repeats, values + done, step, flag, numbers + done)
        padding = padding_among(values + done, step)
        found.tried += step - padding
        found.repeated += step - padding - (repeats.count - before)
        done += step
    return numbers
