// The least of programs, for linking in unusual ways.
#include <stdio.h>

int main(void) { return puts("done") < 0; }
