/* Tells hipsentry about the pieces that a pool allocator cuts from its GPU blocks, so that a use of a returned piece
 * is reported like a use of a freed block. Nothing needs linking: without the shim, the calls do nothing.
 * The code that includes this must be position-independent, as shared libraries and most executables are. */
#ifndef HIPSENTRY_H
#define HIPSENTRY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((weak, visibility("default"))) void hipsentry_pool_alloc(const void* piece, size_t size);
__attribute__((weak, visibility("default"))) void hipsentry_pool_free(const void* piece);

#ifdef __cplusplus
}
#endif

/* Call after handing a piece out, and before taking it back. */
#define HIPSENTRY_POOL_ALLOC(piece, size) (hipsentry_pool_alloc ? hipsentry_pool_alloc(piece, size) : (void)0)
#define HIPSENTRY_POOL_FREE(piece) (hipsentry_pool_free ? hipsentry_pool_free(piece) : (void)0)

#endif
