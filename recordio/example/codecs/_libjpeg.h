/* Calls a libjpeg-turbo that the process has already loaded.
 *
 * No wheel ships its headers, so the leading fields of two of its structs are declared here. They
 * have been the same since libjpeg 6b, and the library itself checks the version and the size.
 * It reports errors by not returning, so `longjmp` is needed. No jump leaves this file.
 */
#ifndef RECORDIO_LIBJPEG_H
#define RECORDIO_LIBJPEG_H

#include <dlfcn.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RIO_JPEG_MESSAGE 200
/* Colour is interpolated from neighbours, so a window is decoded with this many more columns. */
#define RIO_JPEG_MARGIN 4
/* The margins, and the columns back to the start of a block. */
#define RIO_JPEG_EXTRA_COLUMNS (2 * RIO_JPEG_MARGIN + 32)

enum { RIO_JPEG_GREY = 1, RIO_JPEG_RGB = 2, RIO_JPEG_CMYK = 4, RIO_JPEG_RGBA = 12 };

typedef struct rio_jpeg rio_jpeg;

typedef struct {
    void (*fail)(rio_jpeg *);
    void (*report)(rio_jpeg *, int level);
    void (*print)(rio_jpeg *);
    void (*describe)(rio_jpeg *, char *message);
    void *rest[32];
} rio_jpeg_errors;

typedef struct {
    jmp_buf exit;
    char *message;
} rio_jpeg_caller;

struct rio_jpeg {
    rio_jpeg_errors *errors;
    void *memory, *progress;
    rio_jpeg_caller *caller;
    int is_decompressor, state;
    void *source;
    unsigned stored_width, stored_height;
    int stored_channels, stored_colours, colours;
    unsigned numerator, denominator;
    double gamma;
    int options[12];
    unsigned width, height;
    int colour_channels, channels;
    void *rest[96];
};

typedef struct {
    int version;
    size_t size;
    rio_jpeg_errors *(*std_error)(rio_jpeg_errors *);
    void (*CreateDecompress)(rio_jpeg *, int version, size_t size);
    void (*mem_src)(rio_jpeg *, const uint8_t *, unsigned long);
    int (*read_header)(rio_jpeg *, int needs_image);
    int (*start_decompress)(rio_jpeg *);
    void (*crop_scanline)(rio_jpeg *, unsigned *left, unsigned *width);
    unsigned (*skip_scanlines)(rio_jpeg *, unsigned count);
    unsigned (*read_scanlines)(rio_jpeg *, uint8_t **rows, unsigned count);
    void (*destroy_decompress)(rio_jpeg *);
} rio_libjpeg;

typedef struct {
    int colours, channels;
    unsigned reduction;                /* 1, 2, 4 or 8. */
    unsigned width, height;            /* Of the reduced image. */
    unsigned left, top, right, bottom; /* The window. Decoding moves `left` to where rows start. */
    uint8_t *pixels;
    size_t stride;
    char message[RIO_JPEG_MESSAGE];
} rio_jpeg_request;

static void rio_jpeg_fail(rio_jpeg *jpeg) {
    jpeg->errors->describe(jpeg, jpeg->caller->message);
    longjmp(jpeg->caller->exit, 1);
}

/* After some warnings the library makes pixels up. Their numbers depend on how it was built. */
static void rio_jpeg_report(rio_jpeg *jpeg, int level) {
    if (level >= 0) return;
    char *message = jpeg->caller->message;
    jpeg->errors->describe(jpeg, message);
    int is_corrupt = strstr(message, "Corrupt") && !strstr(message, "extraneous");
    if (is_corrupt || strstr(message, "Premature end")) longjmp(jpeg->caller->exit, 1);
}

static int rio_jpeg_read(const rio_libjpeg *library, rio_jpeg *jpeg, rio_jpeg_request *request) {
    library->read_header(jpeg, 1);
    jpeg->colours = request->colours;
    jpeg->numerator = 1;
    jpeg->denominator = request->reduction;
    library->start_decompress(jpeg);
    strcpy(request->message, "its header is ambiguous");
    if (jpeg->width != request->width || jpeg->height != request->height) return 0;
    unsigned left = request->left > RIO_JPEG_MARGIN ? request->left - RIO_JPEG_MARGIN : 0;
    unsigned right = request->right + RIO_JPEG_MARGIN;
    unsigned width = (right < jpeg->width ? right : jpeg->width) - left;
    if (width < jpeg->width) library->crop_scanline(jpeg, &left, &width);
    request->left = left;
    if (jpeg->channels != request->channels) return 0;
    if ((size_t)jpeg->width * jpeg->channels > request->stride) return 0;
    if (request->top && library->skip_scanlines(jpeg, request->top) != request->top) return 0;
    for (unsigned done = 0, height = request->bottom - request->top; done < height;) {
        uint8_t *rows[16];
        unsigned count = height - done < 16 ? height - done : 16;
        for (unsigned i = 0; i < count; i++) rows[i] = request->pixels + (done + i) * request->stride;
        if (!(count = library->read_scanlines(jpeg, rows, count))) return 0;
        done += count;
    }
    return 1;
}

/* Apart from the owner of `jpeg`, whose locals a jump would leave undefined. */
static __attribute__((noinline)) int rio_jpeg_try(const rio_libjpeg *library, rio_jpeg *jpeg,
                                                  const uint8_t *data, size_t size,
                                                  rio_jpeg_request *request) {
    if (setjmp(jpeg->caller->exit)) return 0;
    library->CreateDecompress(jpeg, library->version, library->size);
    if (!data) return 1;
    library->mem_src(jpeg, data, size);
    return rio_jpeg_read(library, jpeg, request);
}

/* Returns 0 on failure, with a message. Without `data`, it only tries to make a decoder. */
static int rio_decode_jpeg(const rio_libjpeg *library, const uint8_t *data, size_t size,
                           rio_jpeg_request *request) {
    rio_jpeg_errors errors;
    rio_jpeg_caller caller = {.message = request->message};
    /* A new one for each file, since a used one would lend its tables to a file that lacks them. */
    rio_jpeg jpeg = {.errors = library->std_error(&errors), .caller = &caller};
    errors.fail = rio_jpeg_fail;
    errors.report = rio_jpeg_report;
    int is_decoded = rio_jpeg_try(library, &jpeg, data, size, request);
    library->destroy_decompress(&jpeg);
    return is_decoded;
}

/* Finds the libjpeg-turbo that a loaded module is linked to, which then stays loaded. */
static int rio_find_libjpeg(const char *module, rio_libjpeg *library) {
    void *handle = dlopen(module, RTLD_LAZY | RTLD_NOLOAD);
#define RIO_FIND(name) (library->name = (__typeof__(library->name))dlsym(handle, "jpeg_" #name))
    if (!(handle && RIO_FIND(std_error) && RIO_FIND(CreateDecompress) && RIO_FIND(mem_src) &&
          RIO_FIND(read_header) && RIO_FIND(start_decompress) && RIO_FIND(crop_scanline) &&
          RIO_FIND(skip_scanlines) && RIO_FIND(read_scanlines) && RIO_FIND(destroy_decompress)))
        return 0;
    static const int interfaces[2][2] = {{62, 632}, {80, 656}}; /* The sizes with 64-bit pointers. */
    for (int i = 0; i < 2; i++) {
        rio_jpeg_request request;
        library->version = interfaces[i][0];
        library->size = (size_t)interfaces[i][1];
        if (rio_decode_jpeg(library, NULL, 0, &request)) return 1;
    }
    return 0;
}

#endif
