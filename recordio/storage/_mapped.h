/* Copies many ranges of mapped files in one system call.
 *
 * The process never touches such a mapping, since a page beyond the end of a file that was cut
 * would kill it. The kernel does the copying, and meets such a page with an error.
 */
#ifndef RECORDIO_MAPPED_H
#define RECORDIO_MAPPED_H

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define RIO_MOST_COPIES 512

typedef struct {
    struct iovec from[RIO_MOST_COPIES], into[RIO_MOST_COPIES];
    long froms, intos, size;
} rio_copies;

static inline void rio_add_copy(rio_copies *all, const uint8_t *from, uint8_t *into, size_t size) {
    /* The kernel pins the pages of each target in turn, so neighbours are joined. */
    struct iovec *last = all->intos ? &all->into[all->intos - 1] : NULL;
    if (last && (uint8_t *)last->iov_base + last->iov_len == into) last->iov_len += size;
    else all->into[all->intos++] = (struct iovec){into, size};
    all->from[all->froms++] = (struct iovec){(void *)from, size};
    all->size += (long)size;
}

/* Whether all was copied. */
static inline int rio_copy(const rio_copies *all) {
#ifdef SYS_process_vm_writev
    long self = getpid();
    return syscall(SYS_process_vm_writev, self, all->from, all->froms, all->into, all->intos, 0L)
        == all->size;
#else
    return 0;
#endif
}

/* Only Linux has the call, and a sandbox may forbid it. */
static inline int rio_can_copy(void) {
    uint8_t from = 1, into = 0;
    rio_copies one;
    one.froms = one.intos = one.size = 0;
    rio_add_copy(&one, &from, &into, 1);
    return rio_copy(&one);
}

static inline const uint8_t *rio_map(int fd, size_t size) {
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    return start == MAP_FAILED ? NULL : start;
}

#endif
