/* What the fuzz targets share. Each reads its input as a list of steps. */
#pragma once

#include <setjmp.h>
#include <stdio.h>

#include "host/host.h"
#include "util/base.h"

/* The target's two parts. MPI runs, on ob1, for its datatypes and processes. A step that would end
 * the job is a right answer to bad input, and goes straight to the second. */
void fuzz_run(void);
void fuzz_reset(void);

bool fuzz_has_input(void);

/* Zeros once the input has ended. */
uint8_t fuzz_byte(void);
void fuzz_bytes(void *to, size_t size);

/* Changes up to three of the bytes, often none. */
void fuzz_damage(void *bytes, size_t size);

static inline void fuzz_require(bool holds, const char *rule)
{
    if (!holds) {
        fprintf(stderr, "broken: %s\n", rule);
        abort();
    }
}
