// A libroctx64 that does nothing, like the real one when no tool listens.
int roctxRangePushA(const char *name) { return 0; }
int roctxRangePop(void) { return 0; }
void roctxMarkA(const char *name) {}
