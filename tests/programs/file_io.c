// Ten writes of 4096 bytes, ten of 1 byte, and ten reads of 4096; it fails if errno is not what libc left.
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int main(void) {
    static char block[4096];
    int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    for (int i = 0; i < 10; i++) {
        errno = EDOM;
        if (write(file, block, sizeof block) != sizeof block || write(file, block, 1) != 1) return 1;
        if (pread(file, block, sizeof block, 0) != sizeof block || errno != EDOM) return 2;
    }
    return read(-1, block, 1) == -1 && errno == EBADF ? 0 : 3;
}
