from libc.stdint cimport int64_t

from recordio.example.wire._block cimport Block
from recordio.storage._files cimport Extent, OpenFiles
from recordio.storage._input cimport FileInput


ctypedef size_t (*FrameSize)(size_t payload_size) noexcept nogil


cdef class Deferred:
    cdef Block block
    cdef FileInput input  # Has the payloads that are not in memory, if there are any.
    cdef str name

    cdef Block with_room(self, FrameSize room_for)


cdef class Frames:
    cdef Block block
    cdef Extent* extents  # For `OpenFiles.read`, one for each record.


cdef Frames frames_at(OpenFiles files, const int64_t[:, ::1] wanted, FrameSize frame_size)
