// confined CASE: forbids itself some system calls once it has started, and then makes more ranges than a ring holds.
#include "emit_ranges.h"
#include "burn.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define COUNT 100000

static void forbid(int call, int other_call, unsigned action) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, other_call, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, action),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, steps}));
}

static void forbid_opening(unsigned action) { forbid(SYS_open, SYS_openat, action); }

// Through libseccomp. `calls` ends with -1.
static void install(unsigned usually, unsigned listed, const int *calls) {
    scmp_filter_ctx filter = seccomp_init(usually);
    for (; *calls >= 0; calls++) CHECK(!seccomp_rule_add(filter, listed, *calls, 0));
    CHECK(!seccomp_load(filter));
}

static void *half(void *unused) {
    ranges("work", COUNT / 2);
    STEPS(30000000u);
    return unused;
}

static void in_two_threads(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, half, NULL) && !pthread_join(thread, NULL));
    half(NULL);
}

static void await(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
#define CASE(name) if (!strcmp(argv[1], name))
    CASE("kill") forbid_opening(SECCOMP_RET_KILL_PROCESS), in_two_threads();
    CASE("refuse") forbid_opening(SECCOMP_RET_ERRNO | EPERM), in_two_threads();
    CASE("no descriptors") {
        ranges("work", COUNT / 2);
        CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
        ranges("work", COUNT / 2);
    }
    CASE("allow few") {
        install(SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, (int[]){SYS_write, SYS_exit_group, SYS_clock_gettime, -1});
        half(half(NULL));
    }
    CASE("fork") {
        forbid_opening(SECCOMP_RET_KILL_PROCESS);
        const pid_t child = fork();
        if (!child) ranges("child", 7), exit(0);
        await(child), in_two_threads();
    }
    CASE("exec") {
        install(SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, (int[]){SYS_flock, -1});
        const pid_t child = fork();
        if (!child) execlp("echo", "echo", "child", NULL);
        await(child), in_two_threads();
    }
    CASE("vfork") {
        const pid_t child = vfork();
        if (!child) forbid(SYS_flock, SYS_flock, SECCOMP_RET_KILL_PROCESS), execlp("echo", "echo", "child", NULL);
        await(child), in_two_threads();
        CHECK(!system("true"));
    }
    CASE("no clock") {
        ranges("work", COUNT);
        CHECK(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
        half(NULL);
    }
    CASE("strict") {
        ranges("work", COUNT);
        roctxRangePushA("open");
        CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
        roctxRangePop(), half(NULL);
        syscall(SYS_exit, write(1, "done\n", 5) != 5);
    }
    return write(1, "done\n", 5) != 5;
}
