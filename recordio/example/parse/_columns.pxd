# A column gathers one key's values from the records of a batch.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from recordio.example.wire._buffer cimport Buffer
from recordio.example.wire._ids cimport Ids
from recordio.example.wire._keys cimport Key, Slots
from recordio.example.wire._lists cimport Kind, Progress, Sink
from recordio.example.parse._narrow cimport Range
from recordio.example.wire._repeats cimport Yield
from recordio.example.wire._strings cimport Numbers
from recordio.example.wire._wire cimport Cursor, Status


cdef enum Form:
    # The same number of values in every record.
    FIXED
    MASKED  # Or none, which sets the mask.
    RAW     # One bytes value, whose content is the item.
    VIEW    # One bytes value, left where it lies for another decoder.
    # Any number of values.
    RAGGED
    SPARSE  # With coordinates.
    PADDED  # In steps of equal size, and padded to the longest record.
    # A feature list with one bytes value in each step.
    RAW_STEPS
    VIEW_STEPS


cdef struct Output:
    # One column of one batch. Everything is from malloc, unless it is `lent` by an ndarray.
    Sink values
    bint lent
    int64_t* ids      # The lent memory, while `values` holds strings in its place.
    uint8_t* mask
    int64_t* splits   # Where each record starts: among the steps if there are any, else the values.
    Sink steps        # Where each step of a feature list starts among the values.
    int64_t* indices  # The coordinates of sparse values.
    Numbers numbers   # If it has items, they have taken the place of the strings in `values`.
    size_t longest_row
    size_t longest_step


cdef struct Fault:
    Status status
    Kind kind       # What was found,
    size_t count    # and how many values or bytes.
    Py_ssize_t step  # -1 outside a feature list.
    int64_t integer  # The value that is out of range.
    float real
    Cursor word     # The string that has no id.


cdef struct Pattern:
    # How a number of some kind and size is written. The masks are for the word that it ends.
    uint64_t header     # The six bytes between the key and the number.
    uint64_t flags      # The bits that say whether a varint goes on,
    uint64_t continued  # and those of them that must be set.
    uint64_t bits       # The bits of the value.


cdef struct Shortcut:
    # What it takes to store a scalar without leaving the inner loop.
    const Pattern* patterns  # By size.
    uint64_t most
    uint8_t* data
    bint any_size  # Values that no pattern covers may be stored as they are, too.


cdef struct Column:
    # Each call works on its own copy, since the last fields change.
    Shortcut shortcut
    size_t item_size
    size_t stamp  # Which record last had this key.
    Kind kind
    Form form
    bint in_lists     # It reads a feature list.
    bint staged       # Values pass through the scratch sink, to be converted.
    bint required     # The key must be there.
    bint empty_if_no_kind
    bint marks_absent  # The mask has an item for each record.
    bint has_twin     # Its key is known to name both a feature and a feature list.
    bint takes_floats  # Whole numbers in a float list may stand for integers.
    # It has one id for each record, and gathers strings to look them up together. A Cursor that
    # starts at NULL ends at an id that is known already.
    bint defers_ids
    bint makes_objects
    bint is_text
    Yield repeats
    size_t count      # Values in a record, or in a step if PADDED.
    size_t raw_size   # The bytes in each value, if RAW or RAW_STEPS.
    const Ids* ids    # NULL unless it gives ids. `kind` is then the one that it last met.
    Range allowed
    const uint8_t* fill  # A record's default, or one item of padding. NULL stands for zeros.
    Output* output
    Fault fault  # A later entry for the key may still override it.


cdef struct Workspace:
    Progress progress
    Sink scratch[4]  # By kind.
    bint in_doubt  # An entry of this record had a key that is read, but may be no Example's.
    const uint8_t* readable  # Memory may be read up to here.


cdef struct Guess:
    # An entry that the next record is expected to have.
    uint32_t head    # Its first four bytes, without the entry's size.
    uint32_t last_at  # Where the last word of its key starts.
    uint64_t mask    # For both words of the key.
    Key key
    Column* column   # NULL if nobody asked for it.


cdef struct Scan:
    Column* columns
    size_t column_count
    const Slots* feature_keys
    const Slots* list_keys  # NULL if feature lists are not read.
    size_t padding  # This many bytes after each payload may be read.
    Workspace work
    size_t stamp    # Counts the records of all batches from 1, and stops at a faulty one.
    size_t settled  # How many columns the record has given values that fit.
    bint skipped    # Some record has a key or a field that no column reads.
    bint has_strings  # Some column's shortcut is for bytes.
    bint wary       # A record that only seems to lack a key is a fault.
    size_t lists_stamp  # Which record last had more than its features.
    Column* faulty  # The column at fault, if there is one.
    Buffer guesses
    const Guess* first_guess  # NULL until there are any.
    const Guess* guess


cdef bint open_output(Column* column, Output* output, Workspace* work) noexcept nogil
cdef void free_output(Output* output) noexcept nogil
cdef Status read_column(Column* column, Cursor fields, Workspace* work) noexcept nogil
cdef Status finish_ids(Column* column, size_t* faulty_row) noexcept nogil
cdef Status fill_absent(Column* column, size_t row) noexcept nogil


cdef inline bint is_fixed(Form form) noexcept nogil:
    return form < RAGGED
