"""Memory for frames whose places are known, which their format then reads and checks."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from recordio.example.wire._block cimport PADDING, Block, Record
from recordio.example.wire._buffer cimport resize
from recordio.example.wire._pages cimport prefer_huge_pages
from recordio.storage._files cimport Extent, OpenFiles
from recordio.storage._input cimport FileInput


cdef int reserve_payloads(Block block, size_t size) except -1:
    if not resize(&block.memory, size + PADDING):
        raise MemoryError
    prefer_huge_pages(block.memory.data, size + PADDING)
    memset(block.memory.data + size, 0, PADDING)
    return 0


cdef class Deferred:
    """Records from a lazy scanner. Their format's `load` gives the payloads."""

    def __cinit__(self, Block block not None, FileInput input, str name):
        self.block = block
        self.name = name
        cdef Py_ssize_t i
        for i in range(block.count):  # A batch over many small files must not hold them all open.
            if block.records[i].data == NULL:
                self.input = input
                break

    def __len__(self):
        return self.block.count

    @property
    def nbytes(self):
        return self.block.nbytes

    def cut(self, start, stop):
        return type(self)(self.block.cut(start, stop), self.input, self.name)

    cdef Block with_room(self, FrameSize room_for):
        """The records in a block whose `memory` can take those that are still in the file."""
        if self.input is None:
            return self.block
        cdef Block block = Block.allocate(self.block.count)
        cdef size_t unread = 0
        cdef Py_ssize_t i
        block.owner = self.block
        block.padding = PADDING
        memcpy(block.records, self.block.records, block.count * sizeof(Record))
        for i in range(block.count):
            if block.records[i].data == NULL:
                unread += room_for(block.records[i].size)
        reserve_payloads(block, unread)
        return block


def load_together(runs):
    """One block of several `Deferred` runs, if they are sound and need one file at most. Else None.

    It lets go of the GIL once, where loading each would for each of them.
    """
    cdef FileInput input = None
    cdef Deferred run = None
    cdef list blocks = []
    for each in runs:
        if not isinstance(each, Deferred) or run is not None and type(each) is not type(run):
            return None
        run = each
        if run.input is not None:
            if input is not None and input is not run.input:
                return None
            input = run.input
        blocks.append(run.block)
    if run is None:
        return None
    block, damage = type(run)(Block.join(blocks), input, run.name).load()
    return None if damage else block


cdef class Frames:
    """A block whose records do not point at their payloads yet, and where each is to be read."""

    def __dealloc__(self):
        free(self.extents)


cdef Frames frames_at(OpenFiles files, const int64_t[:, ::1] wanted, FrameSize frame_size):
    """Make room for what the rows of `wanted` give as file, number, position and payload size."""
    if wanted.shape[1] != 4:
        raise ValueError("expected four numbers for each record")
    cdef Frames frames = Frames.__new__(Frames)
    cdef Block block = Block.allocate(wanted.shape[0])
    frames.block = block
    frames.extents = <Extent*>malloc((block.count + 1) * sizeof(Extent))
    if frames.extents == NULL:
        raise MemoryError
    cdef size_t total = 0
    cdef Py_ssize_t i
    for i in range(block.count):
        files.check_range(wanted[i, 0], wanted[i, 2], wanted[i, 3])
        total += frame_size(wanted[i, 3])
    reserve_payloads(block, total)
    block.padding = PADDING
    cdef uint8_t* into = block.memory.data
    for i in range(block.count):
        block.records[i] = Record(NULL, wanted[i, 3], wanted[i, 0], wanted[i, 1], wanted[i, 2])
        frames.extents[i] = Extent(wanted[i, 0], wanted[i, 2], frame_size(wanted[i, 3]), into, 0)
        into += frames.extents[i].size
    return frames
