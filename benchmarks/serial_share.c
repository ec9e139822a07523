/* Adds up the processor time that threads spend holding the GIL, or a lock that they announce.
 *
 * CPython signals one condition variable each time it takes the GIL, and another each time it
 * drops it. Its table of imported functions is pointed here to see those calls. Needs glibc.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { GIL = 1, LOCK = 2 };

static _Atomic int64_t nanoseconds[(GIL | LOCK) + 1]; /* By what was held. */
static pthread_cond_t *taken, *dropped;
static __thread pthread_cond_t *last_signalled;
static __thread int held;
static __thread int64_t since;

static void hold(int now_held) {
    struct timespec clock;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &clock);
    int64_t now = clock.tv_sec * INT64_C(1000000000) + clock.tv_nsec;
    if (held) nanoseconds[held] += now - since;
    held = now_held;
    since = now;
}

static int watched_signal(pthread_cond_t *condition) {
    last_signalled = condition;
    if (condition == taken) hold(held | GIL);
    if (condition == dropped) hold(held & ~GIL);
    return pthread_cond_signal(condition);
}

static int redirect_among(const struct link_map *python, const ElfW(Addr) *tables, int which,
                          int size, void *target) {
    const ElfW(Rela) *imports = (const void *)tables[which];
    const ElfW(Sym) *symbols = (const void *)tables[DT_SYMTAB];
    uintptr_t page = sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < tables[size] / sizeof *imports; i++) {
        size_t name = symbols[ELF64_R_SYM(imports[i].r_info)].st_name;
        if (strcmp((const char *)tables[DT_STRTAB] + name, "pthread_cond_signal")) continue;
        uintptr_t slot = python->l_addr + imports[i].r_offset;
        if (mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE)) return 0;
        *(void **)slot = target;
        return 1;
    }
    return 0;
}

/* Starts or stops watching, and says whether that worked. */
int watch(int is_on) {
    Dl_info info;
    struct link_map *python;
    ElfW(Addr) tables[DT_NUM] = {0};
    void *function = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    if (!dladdr1(function, &info, (void **)&python, RTLD_DL_LINKMAP)) return 0;
    for (const ElfW(Dyn) *entry = python->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM) tables[entry->d_tag] = entry->d_un.d_ptr;
    void *target = is_on ? watched_signal : pthread_cond_signal;
    held = 0;
    return redirect_among(python, tables, DT_JMPREL, DT_PLTRELSZ, target) ||
           redirect_among(python, tables, DT_RELA, DT_RELASZ, target);
}

/* Call the first just after dropping the GIL, and the second just after taking it. */
void learn_dropping(void) { dropped = last_signalled; }
int learn_taking(void) {
    taken = last_signalled;
    hold(GIL);
    return taken && dropped && taken != dropped;
}

void announce_lock(int is_held) { hold(is_held ? held | LOCK : held & ~LOCK); }

int64_t nanoseconds_holding(int what) {
    hold(held);
    return nanoseconds[what];
}
