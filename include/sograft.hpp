// sograft for C++11 and later: a library that closes itself, and failures as exceptions.
#ifndef SOGRAFT_HPP
#define SOGRAFT_HPP

#include <memory>
#include <stdexcept>

#include "sograft.h"

namespace sograft {

// Carries the message of sograft_error.
class error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// An open library. It can be moved but not copied, and its destructor closes it.
class library {
public:
    static library open(const char *name, int flags = SOGRAFT_NOW) {
        return library(checked(sograft_open(name, flags), "the library is not loaded"));
    }

    static library open_memory(const char *name, const void *data, size_t size,
                               int flags = SOGRAFT_NOW) {
        void *handle = sograft_open_memory(name, data, size, flags);
        return library(checked(handle, "the library is not loaded"));
    }

    // The address of a function or variable of type T, as in sym<double(double)>("cos").
    // It is valid while the library is open.
    template <typename T> T *sym(const char *name) const {
        // A null handle would search the global scope.
        if (!handle_)
            throw error("the library was moved from");
        return reinterpret_cast<T *>(checked(sograft_sym(get(), name), "the symbol is null"));
    }

    // The handle, for the C functions.
    void *get() const noexcept { return handle_.get(); }

private:
    struct closer {
        void operator()(void *handle) const noexcept { sograft_close(handle); }
    };

    explicit library(void *handle) noexcept : handle_(handle) {}

    // As with dlfcn, some null results come without a message.
    static void *checked(void *result, const char *otherwise) {
        if (result)
            return result;
        const char *message = sograft_error();
        throw error(message ? message : otherwise);
    }

    std::unique_ptr<void, closer> handle_;
};

} // namespace sograft

#endif
