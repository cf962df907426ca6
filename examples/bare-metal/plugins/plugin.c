void host_print(const char *line);
int scale(int value);

__attribute__((constructor)) static void start(void) { host_print("plugin starts"); }
__attribute__((destructor)) static void stop(void) { host_print("plugin stops"); }

int answer(void) { return scale(7); }
