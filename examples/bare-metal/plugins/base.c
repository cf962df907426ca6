void host_print(const char *line);

static int factor;

__attribute__((constructor)) static void start(void) { factor = 6, host_print("base starts"); }
__attribute__((destructor)) static void stop(void) { host_print("base stops"); }

int scale(int value) { return factor * value; }
