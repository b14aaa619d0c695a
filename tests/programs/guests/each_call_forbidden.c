// For each system call in turn, and each kind of work, a child forbids itself that call and then does the work.
// It prints the combinations that were fatal.
#include "emit_ranges.h"
#include "burn.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void forbid(int call) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_DUMPABLE, 0) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}));
}

static void *work(void *unused) { return ranges("work", 1), unused; }

static int status_of(pid_t child) {
    int status = -1;
    return waitpid(child, &status, 0), status;
}

static int in_thread(void) {
    pthread_t thread;
    // Whether joining needs this call is a matter of chance.
    syscall(SYS_futex, &thread, 1, 0);
    return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}

static int in_child(void) {
    const pid_t child = fork();
    if (!child) work(NULL), exit(0);
    return status_of(child) != 0;
}

static int in_program(void) { return execl("/proc/self/exe", "self", "work", NULL); }

static int in_place(void) {
    work(NULL);
    STEPS(2000000u);
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1) return work(NULL), 0;
    int (*const kinds[])(void) = {in_place, in_thread, in_child, in_program};
    for (int call = 0; call <= SYS_rseq; call++) {
        pid_t children[4];
        for (int kind = 0; kind < 4; kind++)
            if (!(children[kind] = fork())) forbid(call), exit(kinds[kind]());
        for (int kind = 0; kind < 4; kind++)
            if (status_of(children[kind])) dprintf(1, "call %d, work %d\n", call, kind);
    }
}
