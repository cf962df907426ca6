/* cc -shared -fPIC -nostdlib -o plugin.so plugin.c */
void host_print(const char *line);

static const char *greeting;

__attribute__((constructor)) static void start(void) { greeting = "hello from a plugin"; }

int plugin_main(void) {
    host_print(greeting);
    return 0;
}
