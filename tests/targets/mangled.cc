// Leaks from a C++ method, and from functions with the two kinds of Rust name.
#include "target.h"

namespace shop
{
template <typename Item> struct Basket {
    NOINLINE void add(int count, const char * /*label*/)
    {
        keep(new Item[count]);
    }
};
template struct Basket<long>;
} // namespace shop

NOINLINE void rust_legacy() __asm__("_ZN4shop5cache6insert17h0123456789abcdefE");
NOINLINE void rust_v0() __asm__("_RNvNtCs1234_4shop5index7rebuild");

void rust_legacy()
{
    keep(malloc(11));
}

void rust_v0()
{
    keep(malloc(12));
}

int main()
{
    for (long number;; reply("done")) {
        const char *command = next_command(&number);
        shop::Basket<long>().add(static_cast<int>(number), command);
        rust_legacy();
        rust_v0();
    }
}
