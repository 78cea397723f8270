/* Runs a target under libFuzzer, or by itself:
 *
 *     PROGRAM COUNT [HEX...]    so many seeded inputs, then the given ones */
#include "test/support/fuzz.h"

#include "common/help.h"
#include "util/memory.h"

static const uint8_t *input, *input_end;
static jmp_buf end_of_job;
static size_t refusals;

bool fuzz_has_input(void)
{
    return input < input_end;
}

uint8_t fuzz_byte(void)
{
    return fuzz_has_input() ? *input++ : 0;
}

void fuzz_bytes(void *to, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)to)[i] = fuzz_byte();
}

void fuzz_damage(void *bytes, size_t size)
{
    for (int changes = fuzz_byte() - 200; size && changes > 0; changes -= 20) {
        size_t at = fuzz_byte() % size;
        ((uint8_t *)bytes)[at] += fuzz_byte();
    }
}

/* These stand in for common/help.c. */
void tern_fatal(const char *topic, ...)
{
    (void)topic;
    refusals++;
    longjmp(end_of_job, 1);
}

void tern_notice(const char *topic, ...)
{
    (void)topic;
}

void tern_wait_for_first_rank(void)
{
}

void tern_wait_for_abort(void)
{
}

void (*tern_explain_memory)(void);

void tern_out_of_memory(size_t size)
{
    fprintf(stderr, "an input made tern ask for %zu bytes\n", size);
    abort();
}

TERN_EXPORT int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool has_mpi;
    if (!has_mpi)
        MPI_Init(NULL, NULL);
    has_mpi = true;
    input = data;
    input_end = data + size;
    if (!setjmp(end_of_job))
        fuzz_run();
    fuzz_reset();
    return 0;
}

__attribute__((weak)) int main(int count, char **words)
{
    uint8_t data[4096];
    long seeds = count > 1 ? strtol(words[1], NULL, 10) : 1;
    for (long seed = 0; seed < seeds; seed++) {
        srandom(seed);
        for (size_t i = 0; i < 512; i++)
            data[i] = (uint8_t)random();
        LLVMFuzzerTestOneInput(data, seed % 512);
    }
    for (int i = 2; i < count; i++) {
        size_t size = tern_min(strlen(words[i]) / 2, sizeof data);
        for (size_t at = 0; at < size; at++)
            data[at] = strtoul((char[]){words[i][2 * at], words[i][2 * at + 1], 0}, NULL, 16);
        LLVMFuzzerTestOneInput(data, size);
    }
    printf("%zu refused\n", refusals);
    return MPI_Finalize();
}
