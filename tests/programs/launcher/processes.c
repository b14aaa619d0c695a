// processes CASE: emits ranges while it does hard things with processes, threads and descriptors.
#include "emit_ranges.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

static char *self;
static atomic_long counted;
static atomic_int is_done;

static void reap(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void fork_one(long count) {
    pid_t child = fork();
    if (child == 0) {
        ranges("child", count);
        _exit(0);
    }
    reap(child);
}

static void in_thread(void *(*body)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *busy(void *unused) {
    while (!is_done) {
        ranges("busy", 20);
        counted += 20;
        usleep(50);
    }
    return NULL;
}

static void forks(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, busy, NULL);
    roctxRangePushA("around");
    for (int i = 0; i < 150; i++) fork_one(10);
    roctxRangePop();
    is_done = 1;
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    printf("%ld", counted);
}

static void leaf(void) { ranges("child", 10); }

static void exits(void) {
    ranges("parent", 1);
    pid_t child = fork();
    if (child == 0) return leaf();
    reap(child);
}

static void spawns(void) {
    char *arguments[] = {self, "leaf", NULL};
    for (int i = 0; i < 20; i++) {
        ranges("parent", 5);
        pid_t child = vfork();
        if (child == 0) _exit(execv(self, arguments));
        reap(child);
        CHECK(posix_spawn(&child, self, NULL, NULL, arguments, environ) == 0);
        reap(child);
    }
}

static void chain(void) {
    const char *depth = getenv("DEPTH") ?: "";
    char deeper[16];
    ranges("link", 100);
    if (snprintf(deeper, sizeof deeper, "%sx", depth) == 5) return;
    setenv("DEPTH", deeper, 1);
    execl(self, self, "chain", NULL);
}

static void daemonise(void) {
    ranges("parent", 100);
    if (fork() > 0) return;
    CHECK(daemon(0, 1) == 0);
    alarm(170);
    wait_for_file(getenv("GO"));
    ranges("daemon", 100000);
    say("daemon done");
}

static void *hundred(void *unused) {
    ranges("work", 100);
    return NULL;
}

// Its own files then take the numbers that the profiler's may have had.
static void closes(void) {
    ranges("work", 1000);
    for (int fd = 3; fd < 4096; fd++) close(fd);
    int own[64];
    for (int i = 0; i < 64; i++) CHECK((own[i] = open("own", O_CREAT | O_RDWR, 0600)) == 3 + i);
    CHECK(chdir("/") == 0);
    ranges("work", 500000);
    in_thread(hundred);
    fork_one(10);
    for (int i = 0; i < 64; i++) CHECK(lseek(own[i], 0, SEEK_END) == 0);
}

static void *one(void *unused) {
    ranges("work", 1);
    return NULL;
}

static long lines_of(const char *path) {
    FILE *file = fopen(path, "r");
    long lines = 0;
    for (int byte; (byte = getc(file)) != EOF;) lines += byte == '\n';
    fclose(file);
    return lines;
}

static long open_files(void) {
    DIR *folder = opendir("/proc/self/fd");
    long files = 0;
    while (readdir(folder)) files++;
    closedir(folder);
    return files;
}

static void threads(void) {
    for (int i = 0; i < 100; i++) in_thread(one);
    long mappings = lines_of("/proc/self/maps"), files = open_files();
    for (int i = 100; i < 10000; i++) in_thread(one);
    CHECK(lines_of("/proc/self/maps") <= mappings + 20 && open_files() <= files);
}

static void children(void) {
    for (int i = 0; i < 1000; i++) fork_one(1);
}

static void silent(void) {
    ranges("work", 1);
    for (int i = atoi(getenv("CHILDREN")); i > 0; i--) {
        fork_one(0);
        CHECK(system("/bin/true") == 0);
    }
}

static void *keeps_errno(void *unused) {
    for (int i = 0; i < 300000; i++) {
        errno = EDOM;
        ranges("work", 1);
        CHECK(errno == EDOM);
    }
    return NULL;
}

static void errors(void) {
    CHECK(errno == 0 && dlerror() == NULL);
    keeps_errno(NULL);
    in_thread(keeps_errno);
}

static void on_timer(int signal) {
    ranges("handler", 1);
    counted++;
}

static void handlers(void) {
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 1}}, NULL);
    long work = 0;
    for (; counted < 1000; work += 10) ranges("work", 10);
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld", work, counted);
}

static pthread_key_t key;

// It asks for all four rounds, so that the last comes after any destructor of the profiler's.
static void on_thread_exit(void *round) {
    ranges("destructor", 1);
    if ((long)round < 4) pthread_setspecific(key, (char *)round + 1);
}

static void *sets_key(void *unused) {
    ranges("work", 1);
    return (void *)(long)pthread_setspecific(key, (void *)1);
}

__attribute__((destructor)) static void on_process_exit(void) { ranges("last", is_done == 2 ? 7 : 0); }

static void destructors(void) {
    ranges("work", 1);
    pthread_key_create(&key, on_thread_exit);
    for (int i = 0; i < 100; i++) in_thread(sets_key);
    is_done = 2;
}

static void *works_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    for (; counted < 100000; counted++) ranges("work", 1);
    pthread_testcancel();
    counted = 0;
    return NULL;
}

static void cancelled(void) {
    in_thread(works_while_cancelled);
    CHECK(counted == 100000);
}

static void on_small_stack(int signal) { ranges("handler", 1); }

// The process's first event gets what the kernel's frame leaves of 8 KiB, on a machine with AVX-512.
static void small_stack(void) {
    const size_t guard = 1 << 16, size = (getauxval(AT_MINSIGSTKSZ) ?: 3584) + 4608;
    char *memory = mmap(NULL, guard + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(memory, guard, PROT_NONE) && !sigaltstack(&(stack_t){memory + guard, 0, size}, NULL));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_small_stack, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void *spawns_with_huge_environment(void *unused) {
    static char *environment[20001];
    for (int i = 0; i < 20000; i++) environment[i] = "A=1";
    pid_t child;
    CHECK(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "leaf", NULL}, environment) == 0);
    reap(child);
    return NULL;
}

static void small_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 32 << 10));
    CHECK(!pthread_create(&thread, &attributes, spawns_with_huge_environment, NULL) && !pthread_join(thread, NULL));
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"forks", forks},       {"leaf", leaf},     {"spawns", spawns},     {"chain", chain},
        {"daemon", daemonise},  {"closes", closes}, {"threads", threads},   {"children", children},
        {"silent", silent},     {"errno", errors},  {"handlers", handlers}, {"destructors", destructors},
        {"exits", exits},       {"cancelled", cancelled}, {"small stack", small_stack}, {"small thread", small_thread},
    };
    self = argv[0];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name)) return cases[i].run(), 0;
    return 98;
}
