#include "exceptions.h"

#include <exception>

namespace {

int live;

struct counted {
    counted() {
        live++;
    }
    counted(const counted &) {
        live++;
    }
    ~counted() {
        live--;
    }
};

} // namespace

void throw_exception() {
    throw counted();
}

bool catches_exception(void (*body)()) {
    try {
        body();
    } catch (const counted &) {
        return true;
    }
    return false;
}

int live_exceptions() {
    return live;
}

int uncaught_exceptions() {
    return std::uncaught_exceptions();
}
