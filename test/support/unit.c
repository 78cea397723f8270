#include "test/support/unit.h"

#include <stdio.h>

#include "util/table.h"

uint64_t tern_steps;

void tern_out_of_memory(size_t size)
{
    fprintf(stderr, "no memory for %zu bytes\n", size);
    abort();
}
