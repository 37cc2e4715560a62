/* consistent_core for C, C++, Cython or Rust code that runs inside a Python process.
 *
 * There is nothing to link. The functions come in one table, from a capsule:
 *
 *     const cc_api *cc = PyCapsule_Import("consistent_bindings.c.API", 0);
 *
 * after importing consistent_bindings.c. If Python.h is included first, cc_import() does both
 * and checks the version. The table lasts as long as the interpreter.
 *
 * Every function may be called from any thread, with or without the GIL. `restore`, `score` and
 * `select` are compiled code that never touches the GIL. `canonicalize` and `top_n` call back into
 * Python and take the GIL, so do not hold it while you wait for such a call on another thread.
 *
 * Users and items are positions from 0. Matrices are row-major. The caller owns all memory; inputs
 * are neither changed nor kept, and must not overlap outputs. A pointer may be NULL only where
 * that is said, or if its length is 0. After a failure the outputs hold nothing of use.
 */
#ifndef CONSISTENT_CORE_H
#define CONSISTENT_CORE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A later version only appends to the table, so code built with this header accepts it. */
#define CC_API_VERSION 1

typedef int32_t cc_status;
enum {
    CC_OK = 0,
    CC_NULL_POINTER = 1,
    CC_BAD_SIZE = 2,      /* negative, or above 2^31 - 1 users, items or factors */
    CC_BAD_INDEX = 3,     /* a position out of range, or an indptr that does not rise from 0 */
    CC_NOT_FINITE = 4,    /* NaN or infinity among the numbers used, or in a result */
    CC_BAD_ARGUMENT = 5,  /* anything else, such as an unknown kind or a repeated cell */
    CC_NO_MEMORY = 6,
    CC_NOT_CONVERGED = 7,
    CC_INTERRUPTED = 8,   /* Ctrl-C */
    CC_FAILED = 9         /* any other Python exception */
};

enum {
    CC_SHIFT = 0,  /* rating = row[u] + col[i] + canonical */
    CC_UNIT = 1,   /* rating = row[u] * col[i] * canonical */
    CC_AFFINE = 2, /* rating = row[u] + spread[u] * (col[i] + canonical) */
    CC_ORDER = 3   /* the same way back, which only comes near an observed rating */
};

typedef struct cc_api {
    int64_t version;

    /* The canonical form of a CSR matrix, whose rows need not be sorted. `indptr` has n_users + 1
     * entries; `indices`, `values` and `canonical` have indptr[n_users]; `row` and `spread` have
     * n_users, and `col` has n_items. `spread` may be NULL under CC_SHIFT and CC_UNIT.
     * 1e-10 is a good `tol`. `message`, unless NULL, gets the reason for a failure. */
    cc_status (*canonicalize)(int32_t kind, int64_t n_users, int64_t n_items,
                              const int64_t *indptr, const int32_t *indices, const double *values,
                              double item_shrinkage, double tol,
                              double *canonical, double *row, double *col, double *spread,
                              char *message, int64_t message_size);

    /* out[k] = values[k] of the pair (users[k], items[k]), back on the caller's scale, for each k
     * below `count`. `out` may be `values`. */
    cc_status (*restore)(int32_t kind, int64_t n_users, int64_t n_items,
                         const double *row, const double *col, const double *spread,
                         int64_t count, const int32_t *users, const int32_t *items,
                         const double *values, double *out);

    /* out[k] = user_factors[users[k]] . item_factors[items[k]], for each k below `count`. */
    cc_status (*score)(int64_t n_users, int64_t n_items, int64_t rank,
                       const float *user_factors, const float *item_factors,
                       int64_t count, const int32_t *users, const int32_t *items, double *out);

    /* One user's best n items by `scores`, less the `barred` ones. Scores are compared as floats,
     * and a tie goes to the lower position. The first *count entries of `best` get the list. */
    cc_status (*select)(int64_t n_items, const double *scores,
                        int64_t n_barred, const int32_t *barred,
                        int64_t n, int32_t *best, int64_t *count);

    /* Every user's best n items by item_offsets[i] + user_factors[u] . item_factors[i], less those
     * in the CSR pattern; far faster than `score` and `select`. `item_offsets` may be NULL, and so
     * may `indptr`. User u's list runs from list_indptr[u] to list_indptr[u + 1] in `list_items`
     * and `list_scores`, which need room for n_users * min(n, n_items) entries. */
    cc_status (*top_n)(int64_t n_users, int64_t n_items, int64_t rank,
                       const float *user_factors, const float *item_factors,
                       const double *item_offsets, const int64_t *indptr, const int32_t *indices,
                       int64_t n, int64_t *list_indptr, int32_t *list_items, double *list_scores,
                       char *message, int64_t message_size);
} cc_api;

#ifdef Py_PYTHON_H
/* The table, or NULL with a Python exception set. Call it with the GIL. */
static inline const cc_api *cc_import(void)
{
    const cc_api *api;
    PyObject *module = PyImport_ImportModule("consistent_bindings.c");
    if (!module)
        return NULL;
    Py_DECREF(module);
    api = (const cc_api *)PyCapsule_Import("consistent_bindings.c.API", 0);
    if (api && api->version < CC_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "built for version %d of consistent_core's C interface, but %d is installed",
                     CC_API_VERSION, (int)api->version);
        return NULL;
    }
    return api;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
