// Uses ROCTx in the way that its argument names, and checks what the calls return.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <roctx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void in_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, work, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void *stop_elsewhere(void *id) {
    assert(roctxRangePop() < 0 && roctxRangePush("worker") == 0 && roctxRangePop() == 0);
    roctxRangeStop(*(roctx_range_id_t *)id);
    return NULL;
}

// Four ranges, one of them stopped on another thread, and a mark.
static void basic(void) {
    assert(roctxRangePop() < 0);
    assert(roctxRangePush("outer") == 0 && roctxRangePush("inner") == 1);
    roctx_range_id_t id = roctxRangeStart("crossing");
    assert(id == 1);
    in_thread(stop_elsewhere, &id);
    roctxMark("mark");
    assert(roctxRangePop() == 1 && roctxRangePop() == 0 && roctxRangePop() < 0);
}

#ifndef LEGACY_ONLY
static void *leave_open(void *name) {
    roctxRangePush(name);
    return NULL;
}

static void awkward(void) {
    char *text = malloc(1 << 20);
    roctxRangePush("outer");
    roctxRangePush(NULL), roctxRangePop(), roctxMark(NULL), roctxRangeStop(roctxRangeStart(NULL));
    roctxRangePush(""), roctxRangePop();
    roctxRangePush("bad \xff byte"), roctxRangePop();
    for (size_t length = 20000; length < 1 << 20; length *= 40) {
        memset(text, 'x', length), text[length] = 0;
        roctxRangePush(text), roctxRangePop();
    }
    for (int i = 0; i < 4; i++) {
        sprintf(text, "reused %c", "abab"[i]), roctxRangePush(text);
        strcpy(text, "overwritten"), roctxRangePop();
    }
    roctxRangeStop(0), roctxRangeStop(77), roctxRangeStop(-1);
    in_thread(leave_open, "abandoned");
    in_thread(stop_elsewhere, &(roctx_range_id_t){99});
    assert(roctxRangePop() == 0 && roctxRangePop() < 0 && roctxRangePop() < 0);
    assert(roctxRangePush("open at exit") == 0);
    roctxRangeStart("never stopped");
}

static void *mark(void *text) {
    roctxMark(text);
    return NULL;
}

static void pause_and_resume(void) {
    roctx_thread_id_t self;
    assert(roctxGetThreadId(&self) == 0 && self == (roctx_thread_id_t)gettid());
    assert(roctxNameOsThread("trainer") == 0);
    roctxRangePush("begun before");
    assert(roctxProfilerPause(0) == 0 && roctxProfilerPause(0) == 0);
    roctxMark("paused"), in_thread(mark, "paused");
    assert(roctxRangePop() == 0 && roctxRangePush("begun while paused") == 0);
    assert(roctxProfilerResume(0) == 0 && roctxProfilerResume(0) == 0);
    assert(roctxRangePush("resumed") == 1 && roctxRangePop() == 1 && roctxRangePop() == 0);
    assert(roctxProfilerPause(self) == 0);
    roctxMark("paused"), in_thread(mark, "other thread");
    assert(roctxProfilerResume(self) == 0);
    roctxMark("own thread");
}

static long peak_kilobytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void unique(long count) {
    roctxMark("warm");
    long before = peak_kilobytes();
    for (long i = 0; i < count; i++) {
        char text[64];
        sprintf(text, "aten::mm, op_id = %ld", i);
        roctxRangePush(text), roctxRangePop();
    }
    printf("%ld\n", peak_kilobytes() - before);
}

static void versions(void) {
    const char *names[] = {"roctxMarkA", "roctxRangePushA", "roctxRangePop", "roctxRangeStartA", "roctxRangeStop",
        "roctx_version_major", "roctx_version_minor", "roctxRegisterTracerCallback", "roctxGetThreadId",
        "roctxProfilerPause", "roctxProfilerResume", "roctxNameOsThread", "roctxNameHsaAgent", "roctxNameHipDevice",
        "roctxNameHipStream"};
    void *library = dlopen("libroctx64.so.4", RTLD_NOW);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) assert(dlvsym(library, names[i], "ROCTX_4.1"));
    assert(!dlsym(library, "roctxNoSuchFunction") && dlerror());
    assert(roctx_version_major() == 4 && roctx_version_minor() == 1);
    ((void (*)(const char *))dlvsym(library, "roctxMarkA", "ROCTX_4.1"))("versioned");
}

static void *busy(void *count) {
    for (long i = 0; i < (long)count; i++) roctxRangePush("busy"), roctxRangePop();
    return NULL;
}

static void threads(long count) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, busy, (void *)count);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static void forks(void) {
    roctxRangePush("across the fork");
    if (fork() == 0) {
        assert(roctxRangePush("child") == 1 && roctxRangePop() == 1 && roctxRangePop() == 0);
        _exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0 && roctxRangePop() == 0);
}
#endif

struct arguments {
    const char *message;
    uint64_t id;
};

static int tracer(uint32_t domain, uint32_t call, struct arguments *arguments) {
    printf("%u %u %s %d\n", domain, call, call == 2 || call == 4 ? "-" : arguments->message, call < 3 ? 0 : (int)arguments->id);
    return 0;
}

int main(int argc, char **argv) {
    const char *scene = argc > 1 ? argv[1] : "basic";
    if (!strcmp(scene, "tracer")) {
        // As roctracer finds it.
        void (*set_tracer)(void *) = dlsym(dlopen("libroctx64.so.4", RTLD_NOW), "roctxRegisterTracerCallback");
        set_tracer(tracer);
        basic();
    }
    if (!strcmp(scene, "basic")) basic();
#ifndef LEGACY_ONLY
    if (!strcmp(scene, "awkward")) awkward();
    if (!strcmp(scene, "pause")) pause_and_resume();
    if (!strcmp(scene, "unique")) unique(atol(argv[2]));
    if (!strcmp(scene, "versions")) versions();
    if (!strcmp(scene, "threads")) threads(atol(argv[2]));
    if (!strcmp(scene, "fork")) forks();
#endif
    return 0;
}
