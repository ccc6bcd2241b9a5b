#include "unit.h"

#include "base/vec.h"
#include "symbol/types/spelling.h"

TEST(names_lose_their_defaults_and_the_namespaces_of_libraries)
{
    static const char *const cases[][2] = {
        {"std::map<long int, app::Row, std::less<long int>, std::allocator<std::pair<long int "
         "const, app::Row> > >",
         "map<long, app::Row>"},
        {"std::vector<std::__cxx11::basic_string<char, std::char_traits<char>, "
         "std::allocator<char> >, Pool<char> >",
         "vector<string, Pool<char>>"},
        {"std::__1::set<int, std::__1::greater<int>, std::__1::allocator<int> >",
         "set<int, greater<int>>"},
        {"alloc::vec::Vec<(u8, shop::Item), alloc::alloc::Global>", "Vec<(u8, shop::Item)>"},
        {"hardcore::long_integer", "hardcore::long_integer"},
        {"evil\x1b[2J", "evil\\x1b[2J"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(freep) char *name = spelling_shorten(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

TEST(any_jumble_gives_a_name_that_is_no_longer)
{
    static const char *const parts[] = {
        "std::", "basic_string<char,", "allocator<", "<", ">", "(", ")", ",",
        " ",     "long int",           ":",          "x"};
    for (int round = 0; round < 20000; round++) {
        AUTO(vec_freep) byte_list text = {0};
        for (uint64_t left = random_below(20); left > 0; left--) {
            const char *part = parts[random_below(ARRAY_SIZE(parts))];
            VEC_APPEND(&text, part, strlen(part));
        }
        VEC_PUSH(&text, 0);
        AUTO(freep) char *exact = xstrdup((const char *)text.items);
        AUTO(freep) char *name = spelling_shorten(exact);
        AUTO(freep) char *argument = spelling_first_argument(exact);
        assert_in_range(strlen(name), 0, strlen(exact));
        assert_true(argument ? strstr(exact, argument) != NULL : !strchr(exact, '<'));
    }
}

RUN_TESTS(CASE(names_lose_their_defaults_and_the_namespaces_of_libraries),
          CASE(any_jumble_gives_a_name_that_is_no_longer))
