/* tern-frames, which a rank runs for its reports. It keeps libdw and the memory for a program's
 * debugging information out of the rank, and it can stop a thread without a signal, which would cut
 * short the application's sleep.
 *
 *   tern-frames unwind PROCESS THREAD     prints the address of each frame, in hexadecimal
 *   tern-frames name [MODULE OFFSET]...   prints "INDEX LINE\tFUNCTION\tFILE" for each pair, and
 *                                         again for each function into which that one is inlined */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_FRAMES = 128, MOST_SCOPES = 64, UNWIND_SECONDS = 2, NAME_SECONDS = 20 };

static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                         .find_debuginfo = dwfl_standard_find_debuginfo,
                                         .section_address = dwfl_offline_section_address};

static int print_address(Dwfl_Frame *frame, void *count)
{
    Dwarf_Addr address;
    bool is_exact;
    if (!dwfl_frame_pc(frame, &address, &is_exact))
        return DWARF_CB_ABORT;
    /* A return address may be on the line after its call. */
    printf("%" PRIx64 "\n", address - !is_exact);
    return ++*(int *)count < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* libdw's own way to stop a thread is a SIGSTOP, which would stay pending if this timed out. */
static void unwind(pid_t process, pid_t thread)
{
    Dwfl *session = dwfl_begin(&callbacks);
    int status;
    if (dwfl_linux_proc_report(session, process) || dwfl_report_end(session, NULL, NULL) ||
        dwfl_linux_proc_attach(session, process, true) || ptrace(PTRACE_SEIZE, thread, 0, 0) ||
        ptrace(PTRACE_INTERRUPT, thread, 0, 0) || waitpid(thread, &status, __WALL) != thread)
        return;
    dwfl_getthread_frames(session, thread, print_address, &(int){0});
    /* A signal of the application's may have stopped it first. */
    long signal = status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
    ptrace(PTRACE_DETACH, thread, 0, signal);
}

/* Only a C++ program has such names, and it has the library too. */
static const char *demangled(const char *symbol)
{
    void *library =
        symbol && !strncmp(symbol, "_Z", 2) ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? dlsym(library, "__cxa_demangle") : NULL;
    return demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
}

static void print_field(const char *text)
{
    putchar('\t');
    for (; text && *text; text++)
        putchar((unsigned char)*text < ' ' || *text == '\x7f' ? '?' : *text);
}

static void print_source(int index, const char *symbol, const char *name, const char *file,
                         uint64_t line)
{
    const char *of_cxx = demangled(symbol);
    printf("%d %" PRIu64, index, file ? line : 0);
    print_field(of_cxx ? of_cxx : name);
    print_field(file);
    putchar('\n');
}

typedef struct scopes {
    int count;
    Dwarf_Die functions[MOST_SCOPES]; /* each but the first is inlined into the one before */
} scopes_t;

/* dwarf_getscopes does not look into a Fortran module, nor for a contained procedure. */
// NOLINTNEXTLINE(misc-no-recursion): a tree
static void find_functions(Dwarf_Die *parent, Dwarf_Addr address, scopes_t *scopes)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool has_address = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
                           dwarf_haspc(&child, address) > 0;
        if (has_address && scopes->count < MOST_SCOPES)
            scopes->functions[scopes->count++] = child;
        find_functions(&child, address, scopes);
        if (has_address)
            return;
    }
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}));
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &(Dwarf_Attribute){0}), &number);
    return number;
}

static void name(int index, Dwfl_Module *module, Dwarf_Addr offset)
{
    Dwarf_Addr start, bias;
    dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    const char *symbol = dwfl_module_addrname(module, start + offset), *file = NULL;
    /* dwfl_module_addrdie needs a table of ranges that clang does not write. */
    Dwarf_Die *unit = NULL;
    do
        unit = dwfl_module_nextcu(module, unit, &bias);
    while (unit && dwarf_haspc(unit, start + offset - bias) <= 0);

    scopes_t scopes = {0};
    Dwarf_Files *files = NULL;
    int line = 0;
    if (unit) {
        Dwarf_Line *row = dwarf_getsrc_die(unit, start + offset - bias);
        file = dwarf_linesrc(row, NULL, NULL);
        dwarf_lineno(row, &line);
        dwarf_getsrcfiles(unit, &files, NULL);
        find_functions(unit, start + offset - bias, &scopes);
    }
    if (!scopes.count)
        print_source(index, symbol, symbol, file, line);
    for (int depth = scopes.count; depth--;) {
        Dwarf_Die *function = &scopes.functions[depth];
        const char *mangled = text_of(function, DW_AT_linkage_name);
        print_source(index, mangled || depth ? mangled : symbol, text_of(function, DW_AT_name),
                     file, line);
        file = dwarf_filesrc(files, number_of(function, DW_AT_call_file), NULL, NULL);
        line = (int)number_of(function, DW_AT_call_line);
    }
}

/* The pairs of one module stand together. */
static void name_all(char **pairs)
{
    Dwfl *session = NULL;
    Dwfl_Module *module = NULL;
    for (int index = 0; pairs[0] && pairs[1]; index++, pairs += 2) {
        if (!index || strcmp(pairs[0], pairs[-2]) != 0) {
            dwfl_end(session);
            session = dwfl_begin(&callbacks);
            module = dwfl_report_elf(session, pairs[0], pairs[0], -1, 0, false);
            dwfl_report_end(session, NULL, NULL);
        }
        if (module)
            name(index, module, strtoull(pairs[1], NULL, 16));
        fflush(stdout);
    }
}

int main(int count, char **words)
{
    /* The rank's thread may have had the alarm's signal blocked or ignored. */
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    signal(SIGALRM, SIG_DFL);
    if (count == 4 && strcmp(words[1], "unwind") == 0) {
        alarm(UNWIND_SECONDS);
        unwind((pid_t)strtol(words[2], NULL, 10), (pid_t)strtol(words[3], NULL, 10));
    } else if (count >= 2 && strcmp(words[1], "name") == 0) {
        alarm(NAME_SECONDS);
        name_all(words + 2);
    } else {
        fprintf(stderr, "%s is a part of tern's reports. See tern-run --help.\n", words[0]);
        return 2;
    }
    return fflush(stdout) != 0;
}
