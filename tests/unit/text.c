#include "unit.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

#include "base/text.h"
#include "symbol/demangle.h"

static void assert_sanitized(const char *text, const char *expected)
{
    AUTO(freep) char *clean = text_sanitize(text);
    assert_string_equal(clean, expected);
}

TEST(good_text_stays_and_the_rest_is_escaped)
{
    assert_sanitized("größe 日本 🙂", "größe 日本 🙂");
    assert_sanitized("a\033[2J\n", "a\\x1b[2J\\x0a");
    assert_sanitized("\xc2\x9b", "\\xc2\\x9b");
    assert_sanitized("\xc0\xaf \xed\xa0\x80 \xe2\x82", "\\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
}

TEST(libc_finds_no_fault_in_sanitized_bytes)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (int i = 0; i < 50000; i++) {
        char text[16];
        wchar_t wide[4 * sizeof(text)];
        random_text(text, sizeof(text),
                    "a\033\n\x7f\x80\x9b\xa0\xae\xbf\xc0\xc2\xe2\xed\xf0\xf4\xff");
        AUTO(freep) char *clean = text_sanitize(text);
        size_t count = mbstowcs(wide, clean, ARRAY_SIZE(wide));
        assert_in_range(count, 0, ARRAY_SIZE(wide) - 1);
        for (size_t at = 0; at < count; at++)
            assert_false(iswcntrl((wint_t)wide[at]));
        assert_sanitized(clean, clean);
    }
}

TEST(a_shell_gets_a_quoted_path_back_whole)
{
    for (int i = 0; i < 100; i++) {
        char path[12] = "x", echoed[sizeof(path)] = "";
        random_text(path + 1, sizeof(path) - 1, "a '\"\\$*~#{}\n");
        AUTO(freep) char *quoted = text_quote_for_shell(path);
        AUTO(freep) char *command = xasprintf("printf %%s %s", quoted);
        FILE *shell = popen(command, "r"); // NOLINT(cert-env33-c): the shell is the judge
        assert_int_equal(fread(echoed, 1, sizeof(echoed) - 1, shell), strlen(path));
        assert_int_equal(pclose(shell), 0);
        assert_string_equal(echoed, path);
    }
}

TEST(a_symbol_that_expands_without_end_stays_mangled)
{
    // Each template argument names the one before it twice.
    char symbol[512] = "_Z1f1AIiiE";
    for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRSTUV"; *id; id++)
        snprintf(symbol + strlen(symbol), 16, "S_IS%c_S%c_E", *id, *id);
    AUTO(freep) char *name = demangle(symbol);
    assert_string_equal(name, symbol);

    symbol[strlen("_Z1f1AIiiES_IS0_S0_E")] = '\0';
    AUTO(freep) char *short_name = demangle(symbol);
    assert_string_equal(short_name, "f(A<int, int>, A<A<int, int>, A<int, int> >)");
}

RUN_TESTS(CASE(good_text_stays_and_the_rest_is_escaped),
          CASE(libc_finds_no_fault_in_sanitized_bytes), CASE(a_shell_gets_a_quoted_path_back_whole),
          CASE(a_symbol_that_expands_without_end_stays_mangled))
