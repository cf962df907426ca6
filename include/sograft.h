/* sograft: a dynamic linker that also works in static programs.
 *
 * The functions mean what their namesakes in <dlfcn.h> do, and may be called from any thread.
 * Their handles are not those of the system's dlopen. */
#ifndef SOGRAFT_H
#define SOGRAFT_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Flags, with the values of Linux's RTLD_* ones. An open needs SOGRAFT_LAZY or SOGRAFT_NOW. */
#define SOGRAFT_LAZY 0x1
#define SOGRAFT_NOW 0x2
#define SOGRAFT_NOLOAD 0x4
#define SOGRAFT_DEEPBIND 0x8
#define SOGRAFT_LOCAL 0
#define SOGRAFT_GLOBAL 0x100
#define SOGRAFT_NODELETE 0x1000

/* The handle that makes sograft_sym search the global scope. */
#define SOGRAFT_DEFAULT ((void *)0)

/* What holds an address. The strings last until that library is unloaded. */
typedef struct sograft_info {
    const char *path;
    void *base;
    const char *symbol; /* NULL if no exported symbol covers the address */
    void *symbol_address;
} sograft_info;

/* Opens a library by name or path, or the program itself for NULL. Gives NULL on failure. */
void *sograft_open(const char *name, int flags);

/* Opens the `size` bytes at `data` as a library called `name`. They may be freed afterwards. */
void *sograft_open_memory(const char *name, const void *data, size_t size, int flags);

/* Gives the address of a symbol of the library or its dependencies, or NULL. */
void *sograft_sym(void *handle, const char *name);

/* Undoes one open. Gives 0, or -1 on failure. */
int sograft_close(void *handle);

/* Gives why this thread's last open, sym, close or export failed, once, or NULL if it did not.
 * The text lasts until the thread's next failure. */
const char *sograft_error(void);

/* Fills `info` and gives 1 if `address` is inside a loaded library or the program, or else 0. */
int sograft_addr(const void *address, sograft_info *info);

/* Offers a function or variable of the program to the libraries that it opens from now on, as
 * -rdynamic does where a program has a dynamic symbol table. Gives 0, or -1 on failure. */
int sograft_export(const char *name, const void *address);
#define SOGRAFT_EXPORT(symbol) sograft_export(#symbol, (const void *)&(symbol))

#ifdef __cplusplus
}
#endif

#endif
