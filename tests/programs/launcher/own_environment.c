// own_environment PROGRAM: starts `PROGRAM return 10` in each of the C library's ways, with an environment
// that lacks the profiler's variables.
#include "emit_ranges.h"
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

static char *program, *arguments[] = {"name", "return", "10", NULL}, *own[] = {"MINE=it's \"mine\"", NULL};

static void await(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

#define IN_CHILD(make_child, call) \
    do {                           \
        pid_t child = make_child;  \
        if (!child) {              \
            call;                  \
            _exit(1);              \
        }                          \
        await(child);              \
    } while (0)

int main(int argc, char **argv) {
    CHECK(argc == 2);
    program = argv[1];
    IN_CHILD(vfork(), execve(program, arguments, own));
    IN_CHILD(fork(), execvpe(program, arguments, NULL));
    IN_CHILD(fork(), fexecve(open(program, O_RDONLY), arguments, own));
    IN_CHILD(fork(), execveat(AT_FDCWD, program, arguments, own, 0));
    // More arguments than there are registers for them.
    IN_CHILD(fork(), execle("/bin/sh", "sh", "-c", "[ \"$*\" = 'a b c d e' ] && [ \"$MINE\" ] && \"$0\" return 10",
                            program, "a", "b", "c", "d", "e", NULL, own));
    pid_t spawned;
    CHECK(!posix_spawn(&spawned, program, NULL, NULL, arguments, own));
    await(spawned);
    CHECK(!posix_spawnp(&spawned, program, NULL, NULL, arguments, own));
    await(spawned);

    CHECK(!clearenv() && !setenv("PROGRAM", program, 1));
    IN_CHILD(fork(), execv(program, arguments));
    IN_CHILD(fork(), execvp(program, arguments));
    IN_CHILD(vfork(), execl(program, "name", "return", "10", NULL));
    IN_CHILD(fork(), execlp(program, "name", "return", "10", NULL));
    CHECK(system(NULL) && WEXITSTATUS(system("LD_PRELOAD= \"$PROGRAM\" return 10; exit '7'")) == 7);
    CHECK(WEXITSTATUS(system("-x 2>/dev/null")) != 0);
    FILE *output = popen("\"$PROGRAM\" return 10; echo $0", "r");
    char line[8];
    CHECK(fgets(line, sizeof line, output) && !strcmp(line, "sh\n") && !pclose(output));

    CHECK(execl("/no/such/program", "1", "2", "3", "4", "5", "6", "7", NULL) == -1 && errno == ENOENT);
    CHECK(!getenv("LD_PRELOAD"));
}
