/* What a program can tell hipsentry, and ask of it. Nothing needs linking: without hipsentry the functions are null,
 * and the macros do nothing. The code that includes this must be position-independent, as shared libraries and most
 * executables are. */
#ifndef HIPSENTRY_H
#define HIPSENTRY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((weak, visibility("default"))) void hipsentry_pool_alloc(const void* piece, size_t size);
__attribute__((weak, visibility("default"))) void hipsentry_pool_free(const void* piece);
__attribute__((weak, visibility("default"))) void hipsentry_label_push(const char* text);
__attribute__((weak, visibility("default"))) void hipsentry_label_pop(void);

/* Not zero if this process's GPU calls are being checked, or will be from the first. */
__attribute__((weak, visibility("default"))) int hipsentry_is_active(void);

/* Writes this process's findings so far, each as one line of JSON. As snprintf does, it writes at most `size` bytes,
 * ends them with a zero, and returns the length of the whole text. */
__attribute__((weak, visibility("default"))) size_t hipsentry_findings(char* buffer, size_t size, int with_notes);

#ifdef __cplusplus
}
#endif

/* For the pieces that a pool allocator cuts from its GPU blocks, so that a use of a returned piece is reported like a
 * use of a freed block. Call after handing a piece out, and before taking it back. */
#define HIPSENTRY_POOL_ALLOC(piece, size) (hipsentry_pool_alloc ? hipsentry_pool_alloc(piece, size) : (void)0)
#define HIPSENTRY_POOL_FREE(piece) (hipsentry_pool_free ? hipsentry_pool_free(piece) : (void)0)

/* These enclose a region of the calling thread's work. A finding inside it shows the text. Regions can be nested. */
#define HIPSENTRY_LABEL_PUSH(text) (hipsentry_label_push ? hipsentry_label_push(text) : (void)0)
#define HIPSENTRY_LABEL_POP() (hipsentry_label_pop ? hipsentry_label_pop() : (void)0)

#endif
