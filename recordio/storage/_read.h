/* Positional reads, with the hints that only some systems offer. */
#ifndef RECORDIO_READ_H
#define RECORDIO_READ_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Reads until `size` bytes or the end of the file. Returns the count, or -1 with errno set. */
static inline ssize_t rio_read_at(int fd, uint8_t *into, size_t size, int64_t offset) {
    size_t done = 0;
    while (done < size) {
        /* macOS refuses a single read of 2 GiB or more. */
        size_t step = size - done < (1u << 30) ? size - done : (1u << 30);
        ssize_t got = pread(fd, into + done, step, offset + (int64_t)done);
        if (got == 0) break;
        if (got > 0) done += (size_t)got;
        else if (errno != EINTR) return -1;
    }
    return (ssize_t)done;
}

/* Reads only if all of it is in the page cache. False too where the system cannot tell. */
static inline int rio_read_if_cached(int fd, uint8_t *into, size_t size, int64_t offset) {
#if defined(SYS_preadv2) && defined(RWF_NOWAIT) && defined(__LP64__)
    struct iovec target = {into, size};
    return syscall(SYS_preadv2, (long)fd, &target, 1L, offset, 0L, (long)RWF_NOWAIT) == (long)size;
#else
    return 0;
#endif
}

/* Starts to fetch a range from the disk, without waiting for it. */
static inline void rio_announce_read(int fd, size_t size, int64_t offset) {
#if defined(POSIX_FADV_WILLNEED)
    (void)posix_fadvise(fd, offset, (off_t)size, POSIX_FADV_WILLNEED);
#endif
}

static inline int rio_open_for_reading(const char *path) {
    int fd;
    do fd = open(path, O_RDONLY | O_CLOEXEC);
    while (fd < 0 && errno == EINTR);
    return fd;
}

static inline int rio_size_and_time(int fd, int64_t *size, int64_t *modified_ns) {
    struct stat status;
    if (fstat(fd, &status) < 0) return -1;
#if defined(__APPLE__)
    struct timespec time = status.st_mtimespec;
#else
    struct timespec time = status.st_mtim;
#endif
    *size = status.st_size;
    *modified_ns = (int64_t)((uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec);
    return 0;
}

/* The lock belongs to one opening of the file, so it also parts threads, and dies with its process.
 * False only if another holds it: where there are no such locks, everyone goes ahead. */
static inline int rio_lock_range(int fd, int64_t start, int64_t size, int locks) {
#if defined(F_OFD_SETLK)
    struct flock range = {
        .l_type = locks ? F_WRLCK : F_UNLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = size};
    return fcntl(fd, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
#else
    return 1;
#endif
}

#define rio_load(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define rio_add(at, amount) __atomic_add_fetch(at, amount, __ATOMIC_RELAXED)
#define rio_swap(at, expected, value) __sync_bool_compare_and_swap(at, expected, value)

#endif
