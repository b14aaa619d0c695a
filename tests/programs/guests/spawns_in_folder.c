// spawns_in_folder FOLDER PATH: starts a program by its path from another folder, in both ways of going there.
#include "emit_ranges.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    CHECK(argc == 3);
    for (int by_name = 0; by_name < 2; by_name++) {
        posix_spawn_file_actions_t actions;
        pid_t child;
        int status;
        CHECK(!posix_spawn_file_actions_init(&actions) && !posix_spawn_file_actions_adddup2(&actions, 1, 9));
        CHECK(by_name ? !posix_spawn_file_actions_addchdir_np(&actions, argv[1])
                      : !posix_spawn_file_actions_addfchdir_np(&actions, open(argv[1], O_RDONLY)));
        CHECK(!(by_name ? posix_spawn : posix_spawnp)(&child, argv[2], &actions, NULL, argv + 2, environ));
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3);
    }
}
