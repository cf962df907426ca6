/* Bare metal has no thread-local storage, so this one is refused. */
__thread int calls;

int answer(void) { return ++calls; }
