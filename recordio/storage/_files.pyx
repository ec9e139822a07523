"""Reads by position across many files, with a bounded number of them open."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy
from posix.mman cimport munmap
from posix.unistd cimport close

from recordio.storage._input cimport raise_os_error
from recordio.storage._mapped cimport MOST_COPIES, Copies, add_copy, can_copy, copy, map_file
from recordio.storage._read cimport (
    announce_read,
    atomic_add,
    atomic_load,
    atomic_swap,
    load_pointer,
    open_for_reading,
    read_at,
    read_if_cached,
    size_and_time,
    swap_pointer,
)
from recordio.storage._seals cimport (
    SEAL_SIZE,
    SECTOR,
    is_sealed,
    prepare_seals,
    seal_place,
    sectors_in,
)

import resource

import numpy as np

from recordio._runtime._platform import PORTABLE, mappable_bytes, usable_memory
from recordio.errors import CorruptRecordError


cdef enum:
    # A read that will not wait is slower than a plain one, so only some test for a cold cache.
    PROBE_EVERY = 16
    MOST_WATCHED = 16
    # Fewer or longer extents gain nothing from sharing a system call.
    MAP_FROM_COUNT = 16
    MAP_UP_TO_SIZE = 1 << 14
    # Reading this much in order costs a disk no more than one read at random does.
    SWEEP_PER_READ = 1 << 16
    SWEEP_STEP = 1 << 20
    # So much of a copy is checked at a time, which stays in a core's cache.
    SEALED_RUNS = 256
    SEALED_BYTES = 1 << 18
    NO_FILE = -2


cdef int64_t held_in_process = 0, mapped_in_process = 0


cdef inline Py_ssize_t gather_run(
    const Extent* extents, Py_ssize_t first, Py_ssize_t count, Extent* run
) noexcept nogil:
    """Join an extent with those that follow it in both the file and memory. Return their end."""
    cdef Py_ssize_t stop = first + 1
    run[0] = extents[first]
    while (
        stop < count
        and extents[stop].file == run.file
        and <size_t>extents[stop].offset == <size_t>run.offset + run.size
        and extents[stop].into == run.into + run.size
    ):
        run.size += extents[stop].size
        stop += 1
    return stop


cdef inline void share_out(
    size_t got, Extent* extents, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, stop):
        extents[i].got = min(extents[i].size, got)
        got -= extents[i].got


cdef inline bint is_unchanged(const Slot* slot, int fd) noexcept nogil:
    cdef int64_t size = 0, modified_ns = 0
    if size_and_time(fd, &size, &modified_ns) < 0:
        return False
    return size == slot.checked_size and modified_ns == slot.modified_ns


cdef inline bint is_whole(const Slot* slot) noexcept nogil:
    cdef int64_t size = 0, modified_ns = 0
    return size_and_time(slot.fd, &size, &modified_ns) == 0 and size >= slot.length


cdef inline size_t room_for(const Extent* run) noexcept nogil:
    return (run.size // SECTOR + 2) * (SECTOR + SEAL_SIZE)


cdef inline void widen(
    const Slot* slot, const Extent* run, uint8_t* memory, Extent* sectors, Py_ssize_t to_seals
) noexcept nogil:
    """Plan to read a run's whole sectors and their seals, if it lies in a copy."""
    cdef Extent* seals = sectors + to_seals
    cdef int64_t first = run.offset // SECTOR, stop = sectors_in(run.offset + run.size)
    sectors[0], seals[0] = run[0], Extent(run.file, 0, 0, memory, 0)
    if slot.seed:
        sectors.offset, sectors.into = first * SECTOR, memory
        sectors.size = min(stop * SECTOR, slot.size) - sectors.offset
        seals.offset = seal_place(slot.size, first)
        seals.size, seals.into = (stop - first) * SEAL_SIZE, memory + sectors.size


cdef inline size_t unseal(
    const Slot* slot, const Extent* run, const Extent* sectors, Py_ssize_t to_seals
) noexcept nogil:
    """Fill a run from what `widen` planned. Return how much it got."""
    cdef const Extent* seals = sectors + to_seals
    if not slot.seed:
        return sectors.got
    if sectors.got < sectors.size or seals.got < seals.size:
        return 0
    if not is_sealed(sectors.into, sectors.size, seals.into, sectors.offset, slot.seed):
        return 0
    memcpy(run.into, sectors.into + (run.offset - sectors.offset), run.size)
    return run.size


cdef class OpenFiles:
    """One version of each file; a local one is a `FileVersion`. Thread- and fork-safe.

    The first files that are read stay open, up to a quarter of the process's limit over all
    instances. The others are opened for each read. Under random access no eviction policy
    would do better, and this one needs no lock.

    `at_random` says that much of the files will be read, in no order. If they are small, they are
    then mapped, and if they fit in memory, a cold cache is filled by reading them in order too.

    A remote file is read like a local one as far as the cache has a sound copy of it.
    """

    def __cinit__(self, locations, bint at_random=False):
        self.locations = list(locations)
        self.slots = <Slot*>malloc((len(self.locations) + 1) * sizeof(Slot))
        if self.slots == NULL:
            raise MemoryError
        cdef const char* path
        self.copies = []
        for location in self.locations:
            local_path, stamp = location.local_path, location.stamp()
            length, seed = stamp.size, 0
            if location.is_remote and (cached := location.cached_copy()):
                self.copies.append(cached)  # It owns the path.
                local_path, length, seed = cached.path, cached.length, cached.seed
                self.has_copies = True
                with cython.critical_section(OpenFiles):
                    prepare_seals(PORTABLE)
            path = NULL if local_path is None else PyBytes_AS_STRING(<bytes?>local_path)
            self.slots[self.count] = Slot(
                path, stamp.size, stamp.size, stamp.modified_ns, -1, NULL, self.local_size,
                length, seed,
            )
            self.local_size += 0 if path == NULL else length
            self.count += 1
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.budget = limit // 4 if 0 <= limit < 1 << 16 else 1 << 14
        if at_random and self.local_size <= usable_memory() // 2:
            self.sweep_end = self.local_size
            if self.local_size <= mappable_bytes() - mapped_in_process and can_copy():
                self.mapped_size = self.local_size
                atomic_add(&mapped_in_process, self.mapped_size)

    def __dealloc__(self):
        cdef Py_ssize_t i
        atomic_add(&mapped_in_process, -self.mapped_size)
        for i in range(self.count):
            if self.slots[i].mapping != NULL:
                munmap(self.slots[i].mapping, self.slots[i].length)
            if self.slots[i].fd >= 0:
                close(self.slots[i].fd)
                atomic_add(&held_in_process, -1)
        free(self.slots)

    cdef int check_range(self, int64_t file, int64_t offset, int64_t size) except -1:
        """Refuse a range from a damaged index, before memory is set aside for it."""
        if not 0 <= file < self.count:
            raise IndexError(f"there is no file number {file}")
        if offset < 0 or size < 0 or size > self.slots[file].size - offset:
            raise CorruptRecordError(
                "its index is damaged and points outside the file; delete the index",
                self.locations[file].name,
            )
        return 0

    cdef int read(self, Extent* extents, Py_ssize_t count) except -1 nogil:
        """Fill the extents. The caller has passed each through `check_range`."""
        cdef Py_ssize_t i
        cdef Slot* slot
        if self.has_copies:
            self.read_sealed(extents, count)
        else:
            self.read_local(extents, count)
        for i in range(count):
            slot = &self.slots[extents[i].file]
            if extents[i].got < extents[i].size and (slot.path == NULL or slot.seed):
                with gil:
                    read_remote(self, extents, count)
                    read_objects(self, extents, count)
                break
        return 0

    cdef int read_unchecked(self, Extent* extents, Py_ssize_t count) except -1 nogil:
        """Like `read`, for a caller with checksums of its own. Return whether any extent may be
        wrong by the cache's fault. The caller then passes those that fail to `read`."""
        if self.has_copies:
            self.read_local(extents, count)
        else:
            self.read(extents, count)
        return self.has_copies

    cdef int read_sealed(self, Extent* extents, Py_ssize_t count) except -1 nogil:
        """Like `read_local`, but a copy gives nothing for an extent with an unsound sector."""
        cdef Extent[2 * SEALED_RUNS] reads
        cdef Extent[SEALED_RUNS] runs
        cdef Py_ssize_t[SEALED_RUNS + 1] firsts
        cdef Py_ssize_t taken, i, stop = 0
        cdef size_t room
        cdef uint8_t* memory
        while stop < count:
            taken, room, firsts[0] = 0, 0, stop
            while stop < count and taken < SEALED_RUNS and room < SEALED_BYTES:
                stop = firsts[taken + 1] = gather_run(extents, stop, count, &runs[taken])
                room += room_for(&runs[taken])
                taken += 1
            memory = <uint8_t*>malloc(room)
            if memory == NULL:
                with gil:
                    raise MemoryError
            try:
                room = 0
                for i in range(taken):
                    widen(&self.slots[runs[i].file], &runs[i], memory + room, &reads[i], taken)
                    room += room_for(&runs[i])
                self.read_local(reads, 2 * taken)
                for i in range(taken):
                    room = unseal(&self.slots[runs[i].file], &runs[i], &reads[i], taken)
                    share_out(room, extents, firsts[i], firsts[i + 1])
            finally:
                free(memory)
        return 0

    cdef int read_local(self, Extent* extents, Py_ssize_t count) except -1 nogil:
        """Fill the extents that lie on this machine. The others get nothing."""
        cdef Py_ssize_t done = 0, step
        while self.mapped_size and count >= MAP_FROM_COUNT and done < count:
            step = min(count - done, <Py_ssize_t>MOST_COPIES)
            if not self.copy_mapped(extents + done, step):
                break
            done += step
        return self.read_each(extents + done, count - done)

    cdef int copy_mapped(self, Extent* extents, Py_ssize_t count) except -1 nogil:
        """Return False for whatever is unusual, which `read_each` then deals with."""
        cdef Copies copies
        cdef Extent* extent
        cdef Extent run
        cdef Py_ssize_t i
        cdef int64_t whole = -1
        if gather_run(extents, 0, count, &run) == count:
            return False
        copies.froms = copies.intos = copies.size = 0
        for i in range(count):
            extent = &extents[i]
            start = self.mapping_of(extent.file)
            if start == NULL:
                return False
            if extent.offset + <int64_t>extent.size > self.slots[extent.file].length:
                return False
            add_copy(&copies, start + extent.offset, extent.into, extent.size)
            extent.got = extent.size
        if copies.size > count * MAP_UP_TO_SIZE:
            return False
        if atomic_add(&self.swept, 0) < self.sweep_end and not self.read_run(extents, False):
            return False  # The cache is cold, and a mapping would wait for each page in turn.
        if not copy(&copies):
            return False
        for i in range(count):  # Where a file was cut, the rest of its last page reads as zeros.
            extent = &extents[i]
            if extent.size and extent.into[extent.size - 1] == 0 and extent.file != whole:
                whole = extent.file
                if not is_whole(&self.slots[whole]):
                    return False
        return True

    cdef const uint8_t* mapping_of(self, int64_t file) except? NULL nogil:
        cdef Slot* slot = &self.slots[file]
        cdef void* start = load_pointer(&slot.mapping)
        if start == NULL and slot.path != NULL:
            self.give_back(file, self.borrow(file))
            if atomic_load(&slot.fd) >= 0:
                start = <void*>map_file(slot.fd, slot.length)
            if start != NULL and not swap_pointer(&slot.mapping, NULL, start):
                munmap(start, slot.length)
                start = load_pointer(&slot.mapping)
        return <const uint8_t*>start

    cdef int sweep(self, int64_t size) except -1 nogil:
        """Bring the next part of the files into the page cache. It goes over them once."""
        cdef int64_t stop = atomic_add(&self.swept, size), at = stop - size, step
        cdef Py_ssize_t file = 0
        cdef int fd
        while at < min(stop, self.sweep_end):
            while file + 1 < self.count and self.slots[file + 1].before <= at:
                file += 1
            step = min(stop, at + SWEEP_STEP, self.slots[file].before + self.slots[file].length)
            step -= at
            fd = self.borrow(file)
            announce_read(fd, step, at - self.slots[file].before)
            self.give_back(file, fd)
            at += step
        return 0

    cdef int read_each(self, Extent* extents, Py_ssize_t count) except -1 nogil:
        """Neighbours in both the file and memory share one system call."""
        cdef Py_ssize_t first = 0, runs = 0, stop
        cdef Extent run
        cdef bint announced = False
        while first < count:
            stop = gather_run(extents, first, count, &run)
            runs += 1
            if not self.read_run(&run, announced or stop == count or runs % PROBE_EVERY != 1):
                # The cache is cold. Asking for all the rest now keeps the disk's queue full.
                self.announce(extents + first, count - first)
                if count >= MAP_FROM_COUNT:
                    self.sweep(SWEEP_PER_READ * (count - first))
                announced = True
                continue
            share_out(run.got, extents, first, stop)
            first = stop
        return 0

    cdef int read_run(self, Extent* run, bint may_wait) except -1 nogil:
        """Return False, with nothing read, if that would wait for the disk and may not."""
        cdef int fd = NO_FILE if self.slots[run.file].path == NULL else self.borrow(run.file)
        if fd == NO_FILE:
            run.got = 0  # These are read together afterwards.
            return True
        cdef bint done = may_wait or read_if_cached(fd, run.into, run.size, run.offset)
        cdef Py_ssize_t got = run.size
        if may_wait:
            got = read_at(fd, run.into, run.size, run.offset)
        cdef int code = errno
        self.give_back(run.file, fd)
        if got < 0 and not self.slots[run.file].seed:
            with gil:
                raise_os_error(code, self.locations[run.file].name)
        run.got = max(got, 0)
        return done

    cdef void announce(self, const Extent* extents, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        cdef int fd
        for i in range(count):
            if extents[i].size:  # A size of 0 would mean the rest of the file.
                fd = atomic_load(&self.slots[extents[i].file].fd)
                if fd >= 0:
                    announce_read(fd, extents[i].size, extents[i].offset)

    cdef int borrow(self, int64_t file) except -1 nogil:
        cdef Slot* slot = &self.slots[file]
        cdef int fd = atomic_load(&slot.fd)
        if fd >= 0:
            return fd
        fd = open_for_reading(slot.path)
        cdef int code = errno
        if fd < 0 and slot.seed:
            return NO_FILE
        if fd < 0:
            with gil:
                raise_os_error(code, self.locations[file].name)
        if not (slot.seed or is_unchanged(slot, fd)):
            with gil:
                try:
                    self.confirm(file, fd)
                except BaseException:
                    close(fd)
                    raise
        if atomic_add(&held_in_process, 1) > self.budget or not atomic_swap(&slot.fd, -1, fd):
            atomic_add(&held_in_process, -1)
        return fd

    cdef void give_back(self, int64_t file, int fd) noexcept nogil:
        if fd != NO_FILE and atomic_load(&self.slots[file].fd) != fd:
            close(fd)

    cdef int confirm(self, int64_t file, int fd) except -1:
        """Accept a file that was only touched or has grown, and refuse any other change."""
        size, modified_ns = self.locations[file].vouch_for(fd)
        self.slots[file].checked_size, self.slots[file].modified_ns = size, modified_ns
        return 0

    def watch(self, const int64_t[:, ::1] wanted):
        """Raise if one of the first files that these rows start with was written over."""
        cdef uint64_t seen = 0, bit
        cdef int fd, watched = 0
        cdef int64_t file
        cdef Py_ssize_t i
        for i in range(wanted.shape[0]):
            file = wanted[i, 0]
            bit = <uint64_t>1 << (file & 63)
            if seen & bit or not 0 <= file < self.count:
                continue
            seen |= bit
            fd = atomic_load(&self.slots[file].fd)
            if fd >= 0 and not (self.slots[file].seed or is_unchanged(&self.slots[file], fd)):
                self.confirm(file, fd)
            watched += 1
            if watched == MOST_WATCHED:
                break


cdef int read_objects(OpenFiles files, Extent* extents, Py_ssize_t count) except -1:
    """Fill the extents that lie in file objects."""
    cdef Py_ssize_t stop, first = 0
    cdef Extent run
    while first < count:
        stop = gather_run(extents, first, count, &run)
        location = files.locations[run.file]
        if files.slots[run.file].path == NULL and not location.is_remote:
            data = <bytes?>location.read_at(run.offset, run.size)
            run.got = min(<size_t>len(data), run.size)
            memcpy(run.into, PyBytes_AS_STRING(data), run.got)
            share_out(run.got, extents, first, stop)
        first = stop
    return 0


cdef object unfilled(OpenFiles files, const Extent* extents, Py_ssize_t count):
    """The file, offset, size and number of each extent of a remote file that is not yet full."""
    wanted = np.empty((count, 4), np.int64)
    cdef int64_t[:, ::1] rows = wanted
    cdef Py_ssize_t found = 0, i
    cdef const Extent* extent
    for i in range(count):
        extent = &extents[i]
        if extent.got < extent.size and files.locations[extent.file].is_remote:
            rows[found, 0], rows[found, 1] = extent.file, extent.offset
            rows[found, 2], rows[found, 3] = extent.size, i
            found += 1
    return wanted[:found]


cdef int read_remote(OpenFiles files, Extent* extents, Py_ssize_t count) except -1:
    """Fill the extents that lie in remote files, and are not yet full."""
    wanted = unfilled(files, extents, count)
    if not len(wanted):
        return 0
    from recordio.storage.remote._spans import cache_blocks, read_spans

    if cache_blocks(files.locations, wanted[:, :3]):
        with nogil:
            files.read_sealed(extents, count)
        wanted = unfilled(files, extents, count)
        if not len(wanted):
            return 0
    cdef const int64_t[:, ::1] rows = wanted
    cdef Extent* extent
    cdef Py_ssize_t i
    cdef int64_t start, skip
    cdef const int64_t[::1] covered
    cdef bytes data
    for covered, start, data in read_spans(files.locations, wanted[:, :3]):
        for i in range(covered.shape[0]):
            extent = &extents[rows[covered[i], 3]]
            skip = extent.offset - start
            if skip < len(data):
                extent.got = min(extent.size, <size_t>(len(data) - skip))
                memcpy(extent.into, PyBytes_AS_STRING(data) + skip, extent.got)
    return 0
