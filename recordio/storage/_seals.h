/* The checksums of a cached object: one seal for each sector, in a table after its bytes.
 *
 * A seal also depends on the object and on the place, and is never 0. So a hole, a torn write and a
 * flipped bit all look alike: as a sector that is still to be fetched.
 */
#ifndef RECORDIO_SEALS_H
#define RECORDIO_SEALS_H

#include <string.h>

#include "recordio/storage/_crc32c.h"

#define RIO_SECTOR 512
#define RIO_SEAL_SIZE 4

static int rio_seals_by_instruction = -1;

/* Each module calls it before its first seal, with the GIL. */
static inline void rio_seals_prepare(int portable) {
    if (rio_seals_by_instruction >= 0) return;
    rio_crc_prepare();
    rio_seals_by_instruction = !portable && rio_has_crc_instructions();
}

static inline int64_t rio_sectors_in(int64_t size) { return (size + RIO_SECTOR - 1) / RIO_SECTOR; }

/* Where a sector's seal lies in the copy of an object of `size` bytes. */
static inline int64_t rio_seal_place(int64_t size, int64_t sector) {
    return rio_sectors_in(size) * RIO_SECTOR + sector * RIO_SEAL_SIZE;
}

/* Of the first sector of `data`, which lies at `offset` in the object. */
static inline uint32_t rio_seal(const uint8_t *data, size_t size, int64_t offset, uint32_t seed) {
    size = size < RIO_SECTOR ? size : RIO_SECTOR;
    uint32_t seal = rio_seals_by_instruction ? rio_crc_by_instruction(data, size, 0)
                                             : rio_crc_by_table(data, size);
    seal ^= seed + (uint32_t)(offset / RIO_SECTOR) * 0x9E3779B1u;
    return seal ? seal : 1;
}

static inline int rio_is_sealed(const uint8_t *data, size_t size, const uint8_t *seals,
                                int64_t offset, uint32_t seed) {
    for (size_t at = 0; at < size; at += RIO_SECTOR, seals += RIO_SEAL_SIZE) {
        uint32_t stored;
        memcpy(&stored, seals, RIO_SEAL_SIZE);
        if (!stored || stored != rio_seal(data + at, size - at, offset + (int64_t)at, seed)) return 0;
    }
    return 1;
}

#endif
