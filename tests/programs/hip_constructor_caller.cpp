// See hip_constructor.hip.
void launch_early();

__attribute__((constructor)) static void start() { launch_early(); }
