# The allocator gives very large blocks back to the system, so each batch faults them in afresh.

cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #include <unistd.h>

    /* As numpy does for its arrays. Small pages would take as long as all other work. */
    static inline void rio_prefer_huge_pages(const void *block, size_t size) {
    #ifdef MADV_HUGEPAGE
        if (block == NULL || size < 8 << 20) return;
        size_t before = (size_t)block % (size_t)sysconf(_SC_PAGESIZE);
        (void)madvise((char *)block - before, before + size, MADV_HUGEPAGE);
    #endif
    }
    """
    void prefer_huge_pages "rio_prefer_huge_pages"(const void* block, size_t size)
