/* Ends the build: the headers must fit the installed Open MPI, and each component must load. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "host/mismatch.h"

int main(int count, char **components)
{
    /* Without a call the linker would leave MPI out. */
    MPI_Initialized(&(int){0});
    tern_host_refuse_mismatch();
    for (int i = 1; i < count; i++) {
        if (!dlopen(components[i], RTLD_NOW)) {
            fprintf(stderr,
                    "tern does not load into this Open MPI: %s\n"
                    "Give configure the Open MPI that is installed now, and run \"make clean\".\n",
                    dlerror());
            _exit(1);
        }
    }
    /* A leak checker would report what the host's libraries have allocated. */
    _exit(0);
}
