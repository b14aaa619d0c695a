// Makes children in the way that its argument names. They record only after the parent has gone on.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <roctx.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

extern void (*first_in_child)(void) __attribute__((weak));
static int turn[2];
static sem_t listing, forked;

static void ranges(const char *name, int count) {
    while (count--) roctxRangePush(name), roctxRangePop();
}

static void await_parent(void) {
    char byte;
    assert(read(turn[0], &byte, 1) == 1);
}

static void reap(void) {
    int status;
    assert(wait(&status) > 0 && status == 0);
}

static void let_child_go(void) {
    ranges("parent", 1000);
    assert(write(turn[1], "", 1) == 1);
    reap();
}

static void end_child(int signal) {
    (void)signal;
    ranges("child", 5);
    _exit(0);
}

static int hold_list(struct dl_phdr_info *library, size_t size, void *data) {
    (void)library, (void)size, (void)data;
    sem_post(&listing), sem_wait(&forked);
    return 1;
}

static void *list_libraries(void *unused) {
    dl_iterate_phdr(hold_list, NULL);
    return unused;
}

int main(int argc, char **argv) {
    assert(argc == 2 && pipe(turn) == 0 && sem_init(&listing, 0, 0) == 0 && sem_init(&forked, 0, 0) == 0);
    pthread_t thread;
    ranges("parent", 10);
    if (!strcmp(argv[1], "handlers")) {
        first_in_child = await_parent;
        if (fork() == 0) end_child(0);
        let_child_go();
    } else if (!strcmp(argv[1], "system call")) {
        if (syscall(SYS_fork) == 0) await_parent(), end_child(0);
        let_child_go();
    } else if (!strcmp(argv[1], "signalled")) {
        // With a second thread, `fork` locks the allocator.
        pthread_create(&thread, NULL, list_libraries, NULL), sem_wait(&listing);
        signal(SIGTERM, end_child);
        for (int i = 0; i < 50; i++) {
            pid_t child = fork();
            if (child == 0) pause();
            kill(child, SIGTERM), ranges("parent", 20), reap();
        }
        sem_post(&forked), pthread_join(thread, NULL);
    } else {
        assert(dlopen("libm.so.6", RTLD_NOW));
        pthread_create(&thread, NULL, list_libraries, NULL), sem_wait(&listing);
        if (fork() == 0) alarm(30), end_child(0);
        sem_post(&forked), pthread_join(thread, NULL), reap();
    }
}
