// threads CASE: programs that are hard on a profiler's thread and signal handling. Each makes 100 ranges.
#include "emit_ranges.h"
#include "burn.h"
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>

static void *one_range(void *unused) { return ranges("work", 1), unused; }

static void *until_cancelled(void *unused) {
    for (one_range(unused);;) pause();
}

static void *busy(void *unused) {
    for (int i = 0; i < 10; i++) {
        ranges("work", 1);
        BURN(5);
    }
    return unused;
}

static void cancel(void) {
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        void *result = NULL;
        CHECK(!pthread_create(&thread, NULL, i % 2 ? one_range : until_cancelled, NULL));
        CHECK((i % 2 || !pthread_cancel(thread)) && !pthread_join(thread, &result));
        CHECK(result == (i % 2 ? NULL : PTHREAD_CANCELED));
    }
}

// Threads at once, then a child that executes a program.
static void mixed(void) {
    pthread_t threads[9];
    for (int i = 0; i < 9; i++) CHECK(!pthread_create(&threads[i], NULL, busy, NULL));
    for (int i = 0; i < 9; i++) CHECK(!pthread_join(threads[i], NULL));
    const pid_t child = fork();
    if (!child) {
        ranges("work", 10);
        execlp("echo", "echo", "child", NULL);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void spin(void) { STEPS(60000000u); }

static void some_ranges(void) { ranges("work", 25); }

static void on_stack_of(size_t size, void (*action)(void)) {
    char *memory = mmap(NULL, 5 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(memory + 4 * 4096, 4096, PROT_READ | PROT_WRITE));
    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + 4 * 4096, .ss_size = size};
    fiber.uc_link = &back;
    makecontext(&fiber, action, 0);
    swapcontext(&back, &fiber);
}

static void *on_small_stack(void *unused) {
    // It has no room for the registers that the kernel saves for a signal.
    on_stack_of(512, spin);
    on_stack_of(4096, some_ranges);
    return unused;
}

static void *with_own_signal_stack(void *unused) {
    static char memory[64 << 10];
    stack_t seen;
    CHECK(!sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, &seen) && seen.ss_flags == SS_DISABLE);
    CHECK(!sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &seen) && seen.ss_sp == memory);
    CHECK(!sigaltstack(NULL, &seen) && seen.ss_flags == SS_DISABLE && !seen.ss_sp);
    return on_small_stack(unused);
}

static void small_stacks(void) {
    pthread_attr_t smallest;
    CHECK(!pthread_attr_init(&smallest) && !pthread_attr_setstacksize(&smallest, PTHREAD_STACK_MIN));
    void *(*ways[])(void *) = {on_small_stack, with_own_signal_stack};
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, &smallest, ways[i], NULL) && !pthread_join(thread, NULL));
        ways[i](NULL);
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (!strcmp(argv[1], "cancel")) cancel();
    if (!strcmp(argv[1], "mixed")) mixed();
    if (!strcmp(argv[1], "small stacks")) small_stacks();
    if (!strcmp(argv[1], "open")) CHECK(dlopen(argv[2], RTLD_NOW));
    if (!strcmp(argv[1], "open deeply")) CHECK(dlopen(argv[2], RTLD_LAZY | RTLD_DEEPBIND));
    if (!strcmp(argv[1], "open apart")) CHECK(dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW));
    if (!strcmp(argv[1], "no memory")) {
        CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, 1 << 20}));
        for (size_t size = 1 << 16; size; size /= 2)
            for (void *volatile block; (block = malloc(size));) {}
        ranges("work", 100);
    }
    CHECK(write(1, "done\n", 5) == 5);
    return 0;
}
