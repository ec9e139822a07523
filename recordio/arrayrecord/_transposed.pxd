# Restores the records of a transposed chunk, whose protobuf fields are stored by column.
# A state machine writes them backwards, from the last record's last field.

from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from recordio.arrayrecord._codecs cimport (
    UNCOMPRESSED,
    Inflater,
    Section,
    allocated,
    open_section,
    put_varint,
    varint_size,
)
from recordio.example.wire._block cimport Record
from recordio.example.wire._wire cimport (
    DELIMITED,
    FIXED32,
    FIXED64,
    OK,
    VARINT,
    Cursor,
    read_varint,
    size_of,
    take,
)


cdef enum:
    # Tags that are no field's.
    NOTHING = 0
    OTHER_RECORD = 1
    MESSAGE_START = 2
    RECORD_START = 3
    FIRST_FIELD = 8
    MESSAGE_END = 6  # A wire type.
    FIRST_INLINE = 10  # From this subtype on, the state holds its varint.
    MOST_DEPTH = 1024  # The writer stops at 100.
    MOST_HEADER = 1 << 26
    # The header's bytes, and the states visited, for each byte and record of the result.
    MOST_WORK = 32
    LEAST_WORK = 64


cdef struct State:
    uint32_t tag
    uint32_t next
    uint32_t buffer
    uint8_t subtype


cdef struct Machine:
    uint8_t* header
    uint8_t* plain
    Section* sections  # The buckets, and then the transitions.
    Cursor* buffers
    State* states
    uint64_t bucket_count, buffer_count, state_count, first


cdef inline bint read_up_to(Cursor* rest, uint64_t most, uint64_t* value) noexcept nogil:
    return read_varint(rest, value) == OK and value[0] <= most


cdef inline bint reads_buffer(const State* state) noexcept nogil:
    if state.tag < FIRST_FIELD:
        return state.tag == OTHER_RECORD
    if state.tag & 7 == VARINT:
        return state.subtype < FIRST_INLINE
    return state.tag & 7 in (FIXED64, DELIMITED, FIXED32)


cdef inline int read_buffers(
    Machine* machine, Inflater inflater, uint8_t kind, Cursor* header, Cursor data, uint64_t work
) except -1 nogil:
    cdef uint64_t size = 0, total = 0, i
    cdef Cursor stored, plain = Cursor(data.at, data.at)
    if not (
        read_up_to(header, size_of(header[0]), &machine.bucket_count)
        and read_up_to(header, size_of(header[0]), &machine.buffer_count)
    ):
        return False
    cdef uint64_t buckets = machine.bucket_count
    machine.sections = <Section*>allocated(buckets + 1, sizeof(Section))
    for i in range(buckets):
        if read_varint(header, &size) != OK or take(&data, size, &stored) != OK:
            return False
        if not open_section(kind, stored, 2 * work - total, &machine.sections[i]):
            return False
        total += machine.sections[i].size
    if not open_section(kind, data, 4 * work, &machine.sections[buckets]):
        return False
    if kind != UNCOMPRESSED:
        machine.plain = <uint8_t*>allocated(total + machine.sections[buckets].size, 1)
        plain.at = plain.end = machine.plain
        for i in range(buckets + 1):
            machine.sections[i].plain = <uint8_t*>plain.end
            plain.end += machine.sections[i].size
        inflater.inflate(machine.sections, buckets + 1)
    for i in range(buckets + 1):
        if machine.sections[i].is_bad:
            return False
    plain.end = plain.at + total
    machine.buffers = <Cursor*>allocated(machine.buffer_count, sizeof(Cursor))
    for i in range(machine.buffer_count):
        if read_varint(header, &size) != OK or take(&plain, size, &machine.buffers[i]) != OK:
            return False
    return plain.at == plain.end


cdef inline int read_states(Machine* machine, Cursor* header) except -1 nogil:
    cdef uint64_t value = 0, i
    cdef Cursor byte
    if not read_up_to(header, size_of(header[0]) // 2, &machine.state_count):
        return False
    cdef uint64_t count = machine.state_count
    cdef State* states = <State*>allocated(count, sizeof(State))
    machine.states = states
    for i in range(count):
        if not read_up_to(header, UINT32_MAX, &value):
            return False
        if RECORD_START < value < FIRST_FIELD or value & 7 == 7:
            return False
        states[i].tag = value
    for i in range(count):
        if not read_up_to(header, 2 * count - 1, &value):
            return False
        states[i].next = value
    for i in range(count):
        if states[i].tag >= FIRST_FIELD and states[i].tag & 7 == VARINT:
            if take(header, 1, &byte) != OK or byte.at[0] >= FIRST_INLINE + 0x80:
                return False
            states[i].subtype = byte.at[0]
    for i in range(count):
        if reads_buffer(&states[i]):
            if read_varint(header, &value) != OK or value >= machine.buffer_count:
                return False
            states[i].buffer = value
    return read_varint(header, &machine.first) == OK and header.at == header.end


cdef inline bint prepend(Cursor* room, const uint8_t* data, size_t size) noexcept nogil:
    if size > size_of(room[0]):
        return False
    room.end -= size
    memcpy(<uint8_t*>room.end, data, size)
    return True


cdef inline bint prepend_varint(Cursor* room, uint64_t value) noexcept nogil:
    cdef uint8_t[16] spelled
    if value < 0x80 and room.at < room.end:
        room.end -= 1
        (<uint8_t*>room.end)[0] = value
        return True
    put_varint(spelled, value)
    return prepend(room, spelled, varint_size(value))


cdef inline bint prepend_from(Cursor* room, Cursor* buffer, uint64_t size) noexcept nogil:
    cdef Cursor taken
    return take(buffer, size, &taken) == OK and prepend(room, taken.at, size)


cdef inline bint prepend_field(Cursor* room, const State* state, Cursor* buffer) noexcept nogil:
    cdef uint32_t wire_type = state.tag & 7
    cdef uint64_t size = 0, i
    cdef Cursor ahead = buffer[0]
    if wire_type == VARINT and state.subtype >= FIRST_INLINE:
        return prepend_varint(room, state.subtype - FIRST_INLINE) and (
            prepend_varint(room, state.tag)
        )
    if wire_type == VARINT:
        size = state.subtype + 1
    elif wire_type == FIXED64 or wire_type == FIXED32:
        size = 8 if wire_type == FIXED64 else 4
    elif wire_type == DELIMITED:
        if not read_up_to(&ahead, size_of(ahead), &size):
            return False
        size += ahead.at - buffer.at
    if size and not prepend_from(room, buffer, size):
        return False
    if wire_type == VARINT:
        for i in range(size - 1):
            (<uint8_t*>room.end)[i] |= 0x80
    return prepend_varint(room, state.tag)


cdef inline bint run(Machine* machine, Cursor room, Record* records, uint64_t count) noexcept nogil:
    """It gives up on a cycle that takes no step, and on states that take long and give little."""
    cdef const uint8_t* ends[MOST_DEPTH]
    cdef uint32_t[MOST_DEPTH] tags
    cdef const Section* transitions = &machine.sections[machine.bucket_count]
    cdef Cursor steps = Cursor(transitions.plain, transitions.plain + transitions.size)
    cdef const uint8_t* record_end = room.end
    cdef uint64_t at = machine.first, size = 0, depth = 0, zeros = 0
    cdef const State* state
    cdef uint64_t visits = 0, stepless = 0, work = size_of(room) + count + LEAST_WORK
    while at < machine.state_count and stepless <= machine.state_count:
        state, visits = &machine.states[at], visits + 1
        if visits > MOST_WORK * (work - size_of(room) - count):
            return False
        if state.tag == MESSAGE_START:
            if not depth:
                return False
            depth -= 1
            size = ends[depth] - room.end
            if not (prepend_varint(&room, size) and prepend_varint(&room, tags[depth])):
                return False
        elif state.tag == OTHER_RECORD or state.tag == RECORD_START:
            if state.tag == OTHER_RECORD and not (
                read_varint(&machine.buffers[machine.buffer_count - 1], &size) == OK
                and prepend_from(&room, &machine.buffers[state.buffer], size)
            ):
                return False
            if depth or not count:
                return False
            count -= 1
            records[count].data, records[count].size = room.end, record_end - room.end
            record_end = room.end
        elif state.tag & 7 == MESSAGE_END:
            if depth == MOST_DEPTH:
                return False
            ends[depth], tags[depth] = room.end, state.tag - MESSAGE_END + DELIMITED
            depth += 1
        elif state.tag != NOTHING:
            if not prepend_field(&room, state, &machine.buffers[state.buffer]):
                return False
        at = state.next
        stepless = stepless + 1 if at >= machine.state_count else 0
        if at >= machine.state_count:
            at -= machine.state_count
        elif zeros:
            zeros -= 1
        elif steps.at < steps.end:
            at, zeros = at + (steps.at[0] >> 2), steps.at[0] & 3
            steps.at += 1
        else:
            return not count and not depth and record_end == room.at
    return False


cdef inline int untranspose(
    Inflater inflater, Cursor data, Cursor room, Record* records, uint64_t count
) except -1 nogil:
    """Fill all of `room` with `count` records. Return whether `data` holds just those."""
    cdef Machine machine = Machine(NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0)
    cdef uint64_t work = size_of(room) + count + LEAST_WORK, size = 0
    cdef uint8_t kind = data.at[0]
    cdef Section section
    cdef Cursor header
    data.at += 1
    if read_varint(&data, &size) != OK or take(&data, size, &header) != OK:
        return False
    if not open_section(kind, header, min(MOST_WORK * work, <uint64_t>MOST_HEADER), &section):
        return False
    try:
        if kind != UNCOMPRESSED:
            section.plain = machine.header = <uint8_t*>allocated(section.size, 1)
            inflater.inflate(&section, 1)
        header = Cursor(section.plain, section.plain + section.size)
        return (
            not section.is_bad
            and read_buffers(&machine, inflater, kind, &header, data, work)
            and read_states(&machine, &header)
            and run(&machine, room, records, count)
        )
    finally:
        free(machine.header)
        free(machine.plain)
        free(machine.sections)
        free(machine.buffers)
        free(machine.states)
