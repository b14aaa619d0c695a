// Spends its time in a template that is inlined into a function with internal linkage.
#include "burn.h"

namespace solver {
template <typename T>
inline __attribute__((always_inline)) void relax(T ms) { BURN(ms) }

namespace {
FRAME void iterate(double ms) { relax(ms); }
}  // namespace
}  // namespace solver

int main() { solver::iterate(300); }
