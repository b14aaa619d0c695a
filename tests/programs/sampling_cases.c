/* The situations that sampling has to cope with. The first argument names one. */
#define _GNU_SOURCE
#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "FAIL line %d: %s: %m\n", __LINE__, #condition), exit(1)
#define PLACE(name) \
  static FRAME void name(double ms) { BURN(ms) }

PLACE(in_main) PLACE(in_thread) PLACE(in_c11_thread) PLACE(in_fork) PLACE(in_thread_fork) PLACE(in_exec)
PLACE(in_handler) PLACE(in_coroutine) PLACE(before) PLACE(during) PLACE(after)

/* Tells the test how far we are, and waits for it to make a file of that name. */
static void reach(const char* stage) {
  puts(stage);
  fflush(stdout);
  while (access(stage, F_OK)) usleep(2000);
}

static void reap(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void* worker(void* result) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_setname_np(pthread_self(), "worker");
  in_thread(200);
  const pid_t child = fork();
  if (!child) in_thread_fork(200), _exit(0);
  reap(child);
  pthread_exit(result);
}

static int c11_worker(void* unused) { return in_c11_thread(200), 7; }

static void family(char* self) {
  thrd_t c11;
  pthread_t threads[2];
  CHECK(thrd_create(&c11, c11_worker, NULL) == thrd_success);
  for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, worker, self));
  const pid_t child = fork();
  if (!child) in_fork(200), execl(self, self, "exec", NULL);
  in_main(200);
  reap(child);
  void* result;
  int code;
  for (int i = 0; i < 2; i++) CHECK(!pthread_join(threads[i], &result) && result == self);
  CHECK(thrd_join(c11, &code) == thrd_success && code == 7);
}

static volatile sig_atomic_t received[NSIG];
static void count(int signal) { received[signal]++; }
static void burn_in_handler(int signal) { in_handler(200), count(signal); }

static void* sleeper(void* unused) {
  for (int i = 0; i < 300; i++) {
    BURN(0.5)
    CHECK(i % 2 ? usleep(500) == 0 : poll(NULL, 0, 1) == 0);
  }
  return unused;
}

static void* cancelled(void* unused) {
  for (;;) {
    BURN(1)
    pthread_testcancel();
  }
}

/* Uses every signal that a program can, and must get just those that it asked for. */
static void signals(void) {
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction old, new = {.sa_handler = count};
    if (!sigaction(signal, &new, &old)) CHECK(old.sa_handler == SIG_DFL || old.sa_handler == SIG_IGN);
  }
  setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
  while (received[SIGPROF] < 10) in_main(10);
  setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);

  pthread_t sleeping, spinning;
  CHECK(!pthread_create(&sleeping, NULL, sleeper, NULL));
  sleeper(NULL);
  CHECK(!pthread_join(sleeping, NULL) && !pthread_create(&spinning, NULL, cancelled, NULL));
  for (int i = 0; i < 20; i++) CHECK(setuid(getuid()) == 0);
  CHECK(!pthread_cancel(spinning) && !pthread_join(spinning, NULL));

  signal(SIGUSR1, burn_in_handler);
  raise(SIGUSR1);
  for (int signal = 1; signal < NSIG; signal++) CHECK(signal == SIGPROF || received[signal] == (signal == SIGUSR1));

  sigset_t all;
  sigfillset(&all);
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  sigprocmask(SIG_BLOCK, &all, NULL);
  errno = EDOM;
  after(200);
  CHECK(errno == EDOM);
  CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1 && errno == EAGAIN);
}

static void libraries(char** paths) {
  for (; *paths; paths++) {
    void* library = dlopen(*paths, RTLD_NOW);
    CHECK(library);
    ((int (*)(double))dlsym(library, "work"))(200);
    dlclose(library);
  }
}

/* Opens a library with "dlopen" or "dlmopen", or a copy of it in a "memfd", which may be "closed" at once. */
static FRAME void unusual_library(const char* how, const char* path) {
  char name[32];
  int copy = -1;
  if (strstr(how, "memfd")) {
    CHECK(sendfile(copy = memfd_create("copy", 0), open(path, O_RDONLY), NULL, 1 << 30) > 0);
    sprintf(name, "/proc/self/fd/%d", copy);
    path = name;
  }
  void* library = strcmp(how, "dlmopen") ? dlopen(path, RTLD_NOW) : dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
  CHECK(library);
  if (strstr(how, "closed")) close(copy);
  ((int (*)(double))dlsym(library, "work"))(200);
  reach("done");
}

static FRAME int descend(int depth) {
  volatile char locals[200];
  locals[0] = depth ? descend(depth - 1) : (in_main(200), 0);
  return locals[0];
}

static void run_coroutine(void) { in_coroutine(200); }

/* Its stack ends at a page that cannot be read. */
static void coroutine(void) {
  const size_t size = 64 << 10;
  char* stack = mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack + size, 4096, PROT_NONE);
  ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
  callee.uc_link = &caller;
  makecontext(&callee, run_coroutine, 0);
  swapcontext(&caller, &callee);
}

/* Works with an alternate stack of `size` bytes, below which nothing may be written. `how` is "idle", "handler" to
 * work on it too, or "hidden" to set it without libc. */
static void alternate(size_t size, const char* how) {
  static char memory[32 << 10];
  const size_t below = sizeof memory - size;
  memset(memory, 'U', sizeof memory);
  const stack_t stack = {.ss_sp = memory + below, .ss_size = size};
  CHECK(!(strcmp(how, "hidden") ? sigaltstack(&stack, NULL) : syscall(SYS_sigaltstack, &stack, NULL)));
  in_main(200);
  CHECK(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = burn_in_handler, .sa_flags = SA_ONSTACK}, NULL));
  if (!strcmp(how, "handler")) raise(SIGUSR1);
  const pid_t child = fork();
  if (!child) in_fork(200);
  for (size_t i = 0; i < below; i++) CHECK(memory[i] == 'U');
  if (child) reap(child);
}

static sem_t notified;
static void notify(union sigval value) { in_thread(value.sival_int), sem_post(&notified); }

/* Has glibc start the process's first thread. */
static void helper(const char* kind) {
  sem_init(&notified, 0, 0);
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_int = 200};
  static char byte;
  struct aiocb request = {.aio_fildes = open("/dev/zero", O_RDONLY), .aio_buf = &byte, .aio_nbytes = 1, .aio_sigevent = event};
  timer_t timer;
  if (!strcmp(kind, "aio")) {
    CHECK(!aio_read(&request));
  } else {
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL));
  }
  CHECK(!sem_wait(&notified));
  in_main(200);
}

static __thread char own_variable[200];

static void* keep_data(void* unused) {
  memset(own_variable, 'T', sizeof own_variable);
  in_thread(200);
  return own_variable;
}

/* Has data on its stack, in a thread's variables and in its environment. */
static FRAME void data(void) {
  volatile char local[200];
  for (size_t i = 0; i < sizeof local; i++) local[i] = 'S';
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, keep_data, NULL) && !pthread_join(thread, NULL));
  in_main(200);
  reach("done");
}

/* Each sample finds much of its stack changed, and takes long to store, so samples of two threads overlap. */
static FRAME void* churn(void* unused) {
  volatile uint64_t locals[3500];
  for (const double until = thread_ms() + 500; thread_ms() < until;)
    for (uint64_t i = 0; i < 3000000; i++) locals[i % 3500] = i;
  return locals[0] ? unused : NULL;
}

static void* brief(void* unused) { return unused; }

static void crowd(void) {
  pthread_t busy[8], short_lived;
  for (int i = 0; i < 8; i++) CHECK(!pthread_create(&busy[i], NULL, churn, NULL));
  for (int i = 0; i < 1000; i++) CHECK(!pthread_create(&short_lived, NULL, brief, NULL) && !pthread_detach(short_lived));
  for (int i = 0; i < 8; i++) CHECK(!pthread_join(busy[i], NULL));
}

static void phases(void) {
  before(200);
  reach("first");
  during(200);
  reach("second");
  after(200);
}

static void resumes(void) {
  int (*resume)(uint64_t) = dlsym(RTLD_DEFAULT, "roctxProfilerResume");
  int (*pause)(uint64_t) = dlsym(RTLD_DEFAULT, "roctxProfilerPause");
  before(200);
  usleep(1500000);
  resume(0);
  during(500);
  pause(0);
  after(200);
}

/* Touches 64 MiB, writes 32 MiB and sleeps 200 times, in a child's second thread. */
static void* load(void* unused) {
  reach("ready");
  const size_t size = 64 << 20;
  char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, size, MADV_NOHUGEPAGE);
  memset(memory, 1, size);
  CHECK(write(open("/dev/null", O_WRONLY), memory, size / 2) == size / 2);
  for (int i = 0; i < 200; i++) usleep(1000);
  in_thread(300);
  reach("done");
  return unused;
}

static void metrics(const char* main_thread) {
  const pid_t child = fork();
  if (child) return reap(child), reach("ended");
  printf("%d\n", getpid());
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, load, NULL));
  if (!strcmp(main_thread, "exits")) pthread_exit(NULL);
  CHECK(!pthread_join(thread, NULL));
}

/* Works in the kernel, and then in the code that the kernel maps into each process. */
static FRAME void system_time(void) {
  static char buffer[1 << 20];
  const int zeros = open("/dev/zero", O_RDONLY);
  for (const double until = thread_ms() + 200; thread_ms() < until;) CHECK(read(zeros, buffer, sizeof buffer) > 0);
  struct timespec time;
  for (const double until = thread_ms() + 200; thread_ms() < until;)
    for (int i = 0; i < 5000; i++) clock_gettime(CLOCK_MONOTONIC, &time);
}

int main(int argc, char** argv) {
#define CASE(name) if (argc > 1 && !strcmp(argv[1], name))
  CASE("family") family(argv[0]);
  CASE("exec") in_exec(200);
  CASE("signals") signals();
  CASE("libraries") libraries(argv + 2);
  CASE("unusual") unusual_library(argv[2], argv[3]);
  CASE("deep") descend(atoi(argv[2]));
  CASE("coroutine") coroutine();
  CASE("alternate") alternate(atoi(argv[2]), argv[3]);
  CASE("helper") helper(argv[2]);
  CASE("data") data();
  CASE("crowd") crowd();
  CASE("phases") phases();
  CASE("resumes") resumes();
  CASE("metrics") metrics(argv[2]);
  CASE("system") system_time();
  CASE("crash") in_main(200), raise(SIGKILL);
  return 0;
}
